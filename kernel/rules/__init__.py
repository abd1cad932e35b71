"""The rules behind `decide`, one file for each family of commands."""

from remit.kernel.rules import (
    approvals,
    claims,
    doubts,
    erasure,
    facts,
    limits,
    partitions,
    proposals,
    provenance,
    rehearsals,
    reports,
    reservations,
    restoring,
    tasks,
    timers,
    undo,
)

__all__ = [
    "approvals",
    "claims",
    "doubts",
    "erasure",
    "facts",
    "limits",
    "partitions",
    "proposals",
    "provenance",
    "rehearsals",
    "reports",
    "reservations",
    "restoring",
    "tasks",
    "timers",
    "undo",
]
