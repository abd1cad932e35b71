"""Disposable workspaces in which an agent's commands run confined."""

from remit.outbox.environments.bubblewrap import Bubblewrap
from remit.outbox.environments.port import (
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
