"""The folds behind `evolve`, one file for each family of events."""

from remit.kernel.folds import (
    attempts,
    domains,
    limits,
    proposals,
    provenance,
    stops,
    tallies,
    tasks,
    verdicts,
)

__all__ = [
    "attempts",
    "domains",
    "limits",
    "proposals",
    "provenance",
    "stops",
    "tallies",
    "tasks",
    "verdicts",
]
