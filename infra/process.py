"""Child processes that hear no Ctrl-C, and never outlive their parent."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from remit.infra.errors import InfraError

# The shell leaves a watcher behind and becomes the program, which keeps the pid. The watcher reads
# a pipe that only the parent holds open, so it wakes however the parent dies. It then signals its
# own process group, which unlike a pid cannot have passed to a stranger.
_TETHER = """
exec 3<&0 </dev/null
(trap '' TERM; read _ <&3; kill -TERM 0; sleep 10; kill -KILL 0) >/dev/null 2>&1 &
exec "$@" 3<&-
"""
_POLL_S = 0.05
_TAIL_LINES = 20


class Child:
    """A program that can be started, stopped and started again.

    Its output is appended to `folder/name.log`. Hold the folder (`FolderLock`) before starting it:
    a process still recorded in `folder/name.pid` is taken for a dead parent's, and is killed.
    """

    def __init__(
        self,
        name: str,
        command: Sequence[str | Path],
        folder: Path,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        """`env` is the child's whole environment; by default it inherits this process's."""
        self.name = name
        self.log = folder / f"{name}.log"
        self._record = folder / f"{name}.pid"
        self._command = command
        self._cwd = cwd
        self._env = env
        self._process: subprocess.Popen[bytes] | None = None
        self._log_start = 0
        self._is_stopping = False

    @property
    def pid(self) -> int:
        if self._process is None:
            raise InfraError(f"{self.name} is not running. Start it first.")
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        """Launch the program, unless it is running, and return at once."""
        if self.running:
            return
        self.kill()
        self._is_stopping = False
        self.log.parent.mkdir(parents=True, exist_ok=True)
        _end_recorded(self._record)
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                ["/bin/sh", "-c", _TETHER, self.name, *self._command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd=self._cwd,
                env=self._env,
                start_new_session=True,
            )
        self._record.write_text(_identity(psutil.Process(self.pid)))

    def wait_until(self, ready: Callable[[], object], timeout_s: float = 120) -> None:
        """Wait for `ready()` to be true. Raise, with the log's tail, on an exit or a time-out."""
        deadline = time.monotonic() + timeout_s
        while not ready():
            self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {timeout_s:g} s")
            time.sleep(_POLL_S)

    def check(self) -> None:
        """Raise, with the log's tail, if the program has ended without being told to."""
        if self._process is not None and self._process.poll() is not None and not self._is_stopping:
            raise self._failure(f"exited with status {self._process.returncode}")

    def finish(self) -> None:
        """Wait for a program that ends by itself. Raise, with the log's tail, if it failed."""
        try:
            if self._process is not None and self._process.wait() != 0:
                self.check()
        finally:
            self.kill()

    def output(self) -> str:
        """What the program has written since its latest start."""
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def stop(self, grace_s: float = 30) -> None:
        """Send SIGTERM, and SIGKILL if the program is still there after `grace_s`."""
        stop_all([self], grace_s)

    def terminate(self) -> "subprocess.Popen[bytes] | None":
        """Send SIGTERM, and give the process to wait for."""
        if self._process is not None:
            self._is_stopping = True
            self._process.terminate()
        return self._process

    def kill(self) -> None:
        """End the program and all that it started, with no warning."""
        if self._process is None:
            return
        process, self._process = self._process, None
        with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
            os.killpg(process.pid, signal.SIGKILL)
        process.communicate()
        self._record.unlink(missing_ok=True)

    def _failure(self, what: str) -> InfraError:
        tail = "\n".join(f"  {line}" for line in self.output().splitlines()[-_TAIL_LINES:])
        return InfraError(f"{self.name} {what}. The end of {self.log}:\n{tail}")


def stop_all(children: Iterable[Child], grace_s: float = 30) -> None:
    """Stop several children side by side. An interruption kills those that remain."""
    children, deadline = list(children), time.monotonic() + grace_s
    try:
        for process in [process for child in children if (process := child.terminate())]:
            with suppress(subprocess.TimeoutExpired):
                process.wait(deadline - time.monotonic())
    finally:
        for child in children:
            child.kill()


def end_leftovers(folder: Path) -> None:
    """Kill the children that a dead parent left in `folder`, and wait until they are gone."""
    for record in folder.glob("*.pid"):
        _end_recorded(record)


def _end_recorded(record: Path) -> None:
    with suppress(FileNotFoundError, ValueError, psutil.Error):
        recorded = record.read_text()
        process = psutil.Process(int(recorded.partition(" ")[0]))
        if _identity(process) == recorded:
            process.kill()
            # A killed process holds its ports and locks until its last thread has gone.
            while process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1:
                time.sleep(_POLL_S)
    record.unlink(missing_ok=True)


def _identity(process: psutil.Process) -> str:
    """A pid is used again; a pid with its start time is not."""
    return f"{process.pid} {process.create_time()}"
