"""What any provider of workspaces offers."""

import math
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict, dataclass
from typing import Literal, Protocol

from remit.schemas.payloads import ErasureKey

Cap = Literal["time", "memory", "output"]


class WorkspaceError(Exception):
    """A workspace cannot do what it was asked."""


class SandboxUnavailable(WorkspaceError):
    """This machine cannot confine a command, so the command was not run."""


class SnapshotRefused(WorkspaceError):
    """A workspace is past its limits, or a manifest is not one that a snapshot could have made."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    timeout_s: float = 60  # for each command
    memory_bytes: int = 2**30
    processes: int = 64  # threads count too
    output_bytes: int = 2**20  # stdout and stderr together
    file_bytes: int = 64 * 2**20
    snapshot_bytes: int = 256 * 2**20
    snapshot_entries: int = 10_000  # files, folders and links

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            if not 0 < value < math.inf:
                raise ValueError(f"The limit {name} must be finite and above zero, not {value}.")


@dataclass(frozen=True)
class Finished:
    exit_code: int  # 128 + N after signal N, as in a shell
    stdout: bytes
    stderr: bytes
    stopped_by: Cap | None = None


class Workspace(Protocol):
    """A folder that keeps its files between commands. It does one thing at a time."""

    async def run(self, command: Sequence[str]) -> Finished:
        """Run a program and its arguments. Nothing that it starts outlives the call."""

    async def read(self, path: str) -> bytes:
        """A file as a command would see it, so a link cannot lead out to the host."""

    async def write(self, path: str, data: bytes) -> None:
        """Set a file as a command would, making its folders."""

    async def snapshot(self) -> str:
        """Store the files in the blob store. Equal contents give equal digests."""


class Provider(Protocol):
    def open(
        self, snapshot: str | None = None, key: ErasureKey | None = None
    ) -> AbstractAsyncContextManager[Workspace]:
        """A new workspace, empty or restored from a snapshot, and destroyed on leaving.

        With a `key`, all that it stores must be encrypted under it, so that it can be erased.
        """
