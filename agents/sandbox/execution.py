"""One confined command, watched from its start until its last process is gone."""

import json
import os
import selectors
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from io import FileIO
from pathlib import Path
from threading import Event

import psutil

from remit.agents.sandbox.confinement import bubblewrap_arguments, stand_in_user
from remit.agents.sandbox.port import Cap, Finished, Limits, SandboxUnavailable

_POLL_S = 0.1
_READ_BYTES = 2**16


def execute(
    program: str,
    folder: Path,
    limits: Limits,
    command: Sequence[str],
    stdin: bytes,
    cancelled: Event,
) -> Finished:
    user = stand_in_user()
    with ExitStack() as cleanup:
        with tempfile.TemporaryFile() as source, ExitStack() as write_ends:
            source.write(stdin)
            source.seek(0)
            stdout, stdout_end = _pipe(cleanup, write_ends)
            stderr, stderr_end = _pipe(cleanup, write_ends)
            status, status_end = _pipe(cleanup, write_ends)
            arguments = bubblewrap_arguments(folder, limits, command)
            try:
                process = subprocess.Popen(
                    [program, "--json-status-fd", str(status_end), *arguments],
                    stdin=source,
                    stdout=stdout_end,
                    stderr=stderr_end,
                    pass_fds=[status_end],
                    env={},  # not --clearenv: a command can read bubblewrap's own in /proc/1
                    cwd="/",
                    user=user,
                    group=user,
                    extra_groups=None if user is None else [],
                )
            except OSError as error:
                raise unavailable(str(error)) from error

        output = {stdout: bytearray(), stderr: bytearray()}
        init = None
        try:
            init = _first_process(status)
            stopped_by = _watch(process, init, output, limits, cancelled)
        finally:
            _end(process, init)

        # Bubblewrap reports an exit code only for a command that it has confined and started.
        if not stopped_by and b'"exit-code"' not in status.readall():
            raise unavailable(output[stderr].decode(errors="replace"))
        exit_code = 128 + signal.SIGKILL if stopped_by else process.returncode
        return Finished(exit_code, bytes(output[stdout]), bytes(output[stderr]), stopped_by)


def unavailable(cause: str) -> SandboxUnavailable:
    return SandboxUnavailable(
        f"No command can be confined here: {cause.strip() or 'bubblewrap gave no reason'}\n"
        "The sandbox needs Linux 5.14 with unprivileged user namespaces, bubblewrap 0.8 and "
        "prlimit. Under root it runs as nobody, who must be able to reach bwrap and the workspaces."
    )


def _pipe(read_ends: ExitStack, write_ends: ExitStack) -> tuple[FileIO, int]:
    read_end, write_end = os.pipe()
    write_ends.callback(os.close, write_end)
    reader = read_ends.enter_context(FileIO(read_end))
    if user := stand_in_user():
        os.fchown(write_end, user, user)  # or the command could not open /dev/stdout
    return reader, write_end


def _first_process(status: FileIO) -> psutil.Process | None:
    """The sandbox's process 1. The kernel ends all the others before it lets that one end."""
    if line := status.readline():
        with suppress(psutil.NoSuchProcess):
            return psutil.Process(json.loads(line)["child-pid"])
    return None


def _watch(
    process: subprocess.Popen[bytes],
    init: psutil.Process | None,
    output: dict[FileIO, bytearray],
    limits: Limits,
    cancelled: Event,
) -> Cap | None:
    """Collect output until the command ends or meets a cap."""
    room_bytes = limits.output_bytes
    deadline = time.monotonic() + limits.timeout_s
    next_weighing = time.monotonic() + _POLL_S
    with selectors.DefaultSelector() as pipes:
        for pipe in output:
            pipes.register(pipe, selectors.EVENT_READ, output[pipe])
        while pipes.get_map() or process.poll() is None:
            for key, _ in pipes.select(_POLL_S if pipes.get_map() else 0.001):
                chunk = os.read(key.fd, _READ_BYTES)
                key.data.extend(chunk[:room_bytes])
                room_bytes -= len(chunk)
                if room_bytes < 0:
                    return "output"
                if not chunk:
                    pipes.unregister(key.fd)
            if cancelled.is_set() or time.monotonic() > deadline:
                return "time"
            if init and time.monotonic() > next_weighing:
                if _resident_bytes(init) > limits.memory_bytes:
                    return "memory"
                next_weighing = time.monotonic() + _POLL_S
    return None


def _resident_bytes(init: psutil.Process) -> int:
    """The kernel caps each process; only this sum caps them together."""
    total = 0
    with suppress(psutil.NoSuchProcess):
        for member in init.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                total += member.memory_info().rss
    return total


def _end(process: subprocess.Popen[bytes], init: psutil.Process | None) -> None:
    if init:
        with suppress(psutil.NoSuchProcess):
            init.kill()
            while init.is_running() and init.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.001)
    process.kill()
    process.wait()
