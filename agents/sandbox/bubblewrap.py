"""Workspaces on this machine, confined by bubblewrap."""

import asyncio
import os
import shutil
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import TypeVar

from remit.agents.sandbox.confinement import require_hidden, stand_in_user
from remit.agents.sandbox.execution import execute, unavailable
from remit.agents.sandbox.port import Finished, Limits, Workspace, WorkspaceError
from remit.agents.sandbox.snapshots import restore_snapshot, take_snapshot
from remit.schemas.payloads import ErasureKey
from remit.storage.blobs import Blobs

T = TypeVar("T")

_WRITE_FILE = 'mkdir -p -- "$(dirname -- "$1")" && cat > "$1"'


class Bubblewrap:
    """A provider whose commands see the system's programs, read-only, and their own workspace.

    They have no network, none of this process's environment, and no other file of the host.
    Memory is capped for each process by the kernel, and for all together by a check ten times a
    second. Disk is capped for each file, and in total only at a snapshot. Commands share the host's
    kernel, and no system call is filtered.

    Workspaces are made in `folder`, or else in the system's temporary folder.
    """

    def __init__(
        self,
        blobs: Blobs,
        limits: Limits | None = None,
        *,
        folder: Path | None = None,
        program: str | Path = "bwrap",
    ) -> None:
        self._blobs = blobs
        self._limits = limits or Limits()
        self._folder = Path(folder or tempfile.gettempdir()).absolute()
        self._program = program
        self._proven = False

    @asynccontextmanager
    async def open(
        self, snapshot: str | None = None, key: ErasureKey | None = None
    ) -> AsyncIterator[Workspace]:
        program = shutil.which(self._program)
        if program is None:
            raise unavailable(f"{self._program} was not found. Install bubblewrap.")
        require_hidden(Path.home())
        require_hidden(self._folder)
        workspace = _Workspace(program, self._folder, self._blobs, self._limits, key)
        try:
            await workspace.fill(snapshot)
            if not self._proven:
                await workspace.prove_confinement()
                self._proven = True
            yield workspace
        finally:
            await workspace.destroy()


class _Workspace:
    def __init__(
        self, program: str, parent: Path, blobs: Blobs, limits: Limits, key: ErasureKey | None
    ) -> None:
        self._program = program
        self._blobs, self._key = blobs, key
        self._limits = limits
        # A command can open up its own folder's mode, but not that of the one around it.
        self._shell = Path(tempfile.mkdtemp(prefix="remit-workspace-", dir=parent))
        self._folder = self._shell / "files"
        # One thread puts all work in order, so no command runs during a snapshot or a removal.
        self._thread = ThreadPoolExecutor(1, "remit-workspace")
        self._unfinished: set[Event] = set()
        self._destroyed = False

    async def run(self, command: Sequence[str]) -> Finished:
        if isinstance(command, str) or not command:
            raise ValueError('A command is a program and its arguments, as in ["sh", "-c", "ls"].')
        return await self._execute(command, self._limits)

    async def read(self, path: str) -> bytes:
        limits = replace(self._limits, output_bytes=max(self._limits.file_bytes, 4096))
        finished = await self._execute(["cat", "--", "./-" if path == "-" else path], limits)
        return _stdout(finished, f"Cannot read {path!r}")

    async def write(self, path: str, data: bytes) -> None:
        if len(data) > self._limits.file_bytes:
            raise WorkspaceError(
                f"Cannot write {path!r}: it is past file_bytes ({self._limits.file_bytes:,})."
            )
        limits = replace(self._limits, processes=Limits.processes)
        finished = await self._execute(["sh", "-c", _WRITE_FILE, "write", path], limits, data)
        _stdout(finished, f"Cannot write {path!r}")

    async def snapshot(self) -> str:
        return await self._in_turn(
            lambda: take_snapshot(self._folder, self._blobs, self._limits, self._key)
        )

    async def fill(self, snapshot: str | None) -> None:
        def work() -> None:
            self._folder.mkdir(mode=0o700)
            if snapshot is not None:
                restore_snapshot(snapshot, self._folder, self._blobs, self._limits, self._key)
            if user := stand_in_user():
                _hand_over(self._shell, user)

        await self._in_turn(work)

    async def prove_confinement(self) -> None:
        limits = replace(self._limits, timeout_s=Limits.timeout_s, output_bytes=Limits.output_bytes)
        started = await self._execute(["sh", "-c", "true"], limits)
        if started.exit_code != 0:
            raise unavailable(started.stderr.decode(errors="replace"))
        forked = await self._execute(["sh", "-c", "true & wait"], replace(limits, processes=1))
        if forked.exit_code == 0:
            raise unavailable("the kernel does not cap this user's processes.")

    async def destroy(self) -> None:
        self._destroyed = True
        for cancelled in self._unfinished:
            cancelled.set()
        removal = self._thread.submit(_remove, self._shell)
        self._thread.shutdown(wait=False)
        await asyncio.shield(asyncio.wrap_future(removal))

    async def _execute(
        self, command: Sequence[str], limits: Limits, stdin: bytes = b""
    ) -> Finished:
        cancelled = Event()
        self._unfinished.add(cancelled)
        try:
            finished = await self._in_turn(
                lambda: execute(self._program, self._folder, limits, command, stdin, cancelled)
            )
            self._require_open()
            return finished
        finally:
            cancelled.set()
            self._unfinished.remove(cancelled)

    async def _in_turn(self, work: Callable[[], T]) -> T:
        self._require_open()
        return await asyncio.wrap_future(self._thread.submit(work))

    def _require_open(self) -> None:
        if self._destroyed:
            raise WorkspaceError("This workspace was destroyed. Open another from its snapshot.")


def _stdout(finished: Finished, failure: str) -> bytes:
    if finished.stopped_by:
        raise WorkspaceError(f"{failure}: it met the cap on {finished.stopped_by}.")
    if finished.exit_code != 0:
        raise WorkspaceError(f"{failure}: {finished.stderr.decode(errors='replace').strip()!r}")
    return finished.stdout


def _hand_over(shell: Path, user: int) -> None:
    try:
        for parent, folders, files in os.walk(shell):
            for name in folders + files:
                os.lchown(Path(parent, name), user, user)
        os.chown(shell, -1, user)
    except OSError as error:
        raise unavailable(f"root cannot give the workspace to nobody: {error}") from error
    shell.chmod(0o710)


def _remove(shell: Path) -> None:
    # Unlike shutil.rmtree, these cope with any depth and with folders that a command has shut.
    if stand_in_user() is None:
        subprocess.run(["chmod", "-R", "u+rwx", "--", shell], check=False)
    subprocess.run(["rm", "-rf", "--", shell], check=True)
