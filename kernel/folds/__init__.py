"""The folds behind `evolve`, one file for each family of events."""

from remit.kernel.folds import (
    assignments,
    attempts,
    breakers,
    delegation,
    domains,
    formats,
    limits,
    proposals,
    provenance,
    stops,
    tallies,
    tasks,
    verdicts,
)

__all__ = [
    "assignments",
    "attempts",
    "breakers",
    "delegation",
    "domains",
    "formats",
    "limits",
    "proposals",
    "provenance",
    "stops",
    "tallies",
    "tasks",
    "verdicts",
]
