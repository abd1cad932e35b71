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

__all__ = [
    "Bubblewrap",
    "Finished",
    "Limits",
    "Provider",
    "SandboxUnavailable",
    "SnapshotRefused",
    "Workspace",
    "WorkspaceError",
]
