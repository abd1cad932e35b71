"""The public names of the sandbox, whose code is in `remit.agents.sandbox`."""

from remit.agents.sandbox.bubblewrap import Bubblewrap
from remit.agents.sandbox.port import (
    Finished,
    Limits,
    Provider,
    SandboxUnavailable,
    SnapshotRefused,
    Workspace,
    WorkspaceError,
)
from remit.schemas.payloads import ErasureKey

__all__ = [
    "Bubblewrap",
    "ErasureKey",
    "Finished",
    "Limits",
    "Provider",
    "SandboxUnavailable",
    "SnapshotRefused",
    "Workspace",
    "WorkspaceError",
]
