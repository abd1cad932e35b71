"""A server's folder: one owner at a time, and the ports that it remembers."""

import json
import random
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from remit.infra.errors import InfraError
from remit.infra.process import end_leftovers

LOOPBACK = "127.0.0.1"
# Below the range that the system gives to outgoing connections, one of which could otherwise take
# a server's port while it restarts.
_PORTS = range(15_000, 32_000)


class FolderLock:
    """Sole use of a folder, until `release` or the death of this process."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = FileLock(folder / "lock", blocking=False, thread_local=False)

    def acquire(self) -> None:
        """Take the folder, making it if need be, and clear away a dead owner's processes."""
        in_use = InfraError(
            f"{self._folder} is in use by a running server. Stop that one, or use another folder."
        )
        if self._lock.is_locked:
            raise in_use
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout:
            raise in_use from None
        except OSError as error:
            raise InfraError(f"Cannot use {self._folder}: {error}. Use another folder.") from error
        end_leftovers(self._folder)

    def release(self) -> None:
        self._lock.release()

    def __enter__(self) -> Self:
        self.acquire()
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def remembered_ports(folder: Path, names: Sequence[str]) -> dict[str, int]:
    """A free loopback port for each name: the folder's last one if it is free, else a new one."""
    file = folder / "ports.json"
    try:
        known: dict[str, int] = json.loads(file.read_bytes())
    except (FileNotFoundError, ValueError):
        known = {}
    for name in names:
        while name not in known or not _is_free(known[name]):
            # Not the shared generator: two seeded test runs would choose the same ports.
            port = random.SystemRandom().choice(_PORTS)
            if port not in known.values():
                known[name] = port
    file.write_text(json.dumps(known))
    return {name: known[name] for name in names}


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True
