"""The folds behind `evolve`, one file for each family of events."""

from remit.kernel.folds import attempts, limits, proposals, provenance, tasks

__all__ = ["attempts", "limits", "proposals", "provenance", "tasks"]
