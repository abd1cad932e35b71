"""Align two runs step by step, and name where they first part."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from remit.insight.runs import EVIDENCE_NOT_CAUSE, Run, Step, digest

ALGORITHM = "run-drift/1"
_UNPAIRABLE = -1


@dataclass(frozen=True, slots=True)
class Change:
    field: str
    a: Any
    b: Any


@dataclass(frozen=True, slots=True)
class AlignedStep:
    """Positions count from 0, and are None in the run that lacks the step."""

    tool: str
    a: int | None
    b: int | None
    changes: tuple[Change, ...]


@dataclass(frozen=True, slots=True)
class RunDrift:
    a: str
    b: str
    drifted: bool
    """Whether steps, answer or outcome differ. Labels and cost alone are not drift."""
    first_divergence: AlignedStep | None
    steps: tuple[AlignedStep, ...]
    changes: tuple[Change, ...]
    algorithm: str = ALGORITHM
    caveat: str = EVIDENCE_NOT_CAUSE


def compare_runs(a: Run, b: Run) -> RunDrift:
    steps = tuple(_compare_steps(a, i, b, j) for i, j in _align(a.steps, b.steps))
    first = next((step for step in steps if step.changes), None)
    changes = _changes(a, b, "agent", "goal", "answer", "cost", "tokens", "outcome")
    changes += _changed_keys("labels", a.labels, b.labels)
    drifted = first is not None or (a.answer, a.outcome) != (b.answer, b.outcome)
    return RunDrift(a.id, b.id, drifted, first, steps, changes)


def _align(a: tuple[Step, ...], b: tuple[Step, ...]) -> Iterator[tuple[int | None, int | None]]:
    """Pair as many calls of one tool as order allows, preferring equal arguments, then earliest."""
    tools = np.array([step.tool for step in b], dtype=str)
    arguments = np.array([digest(step.arguments) for step in b], dtype=str)
    worth = [
        np.where(tools == step.tool, 2 + (arguments == digest(step.arguments)), _UNPAIRABLE)
        for step in a
    ]
    best = np.zeros((len(a) + 1, len(b) + 1), dtype=np.int32)  # for a[i:] against b[j:]
    for row in reversed(range(len(a))):
        here = np.maximum(best[row + 1, :-1], best[row + 1, 1:] + worth[row])
        best[row, :-1] = np.maximum.accumulate(here[::-1])[::-1]
    i = j = 0
    while i < len(a) or j < len(b):
        if i < len(a) and j < len(b) and best[i, j] == best[i + 1, j + 1] + worth[i][j]:
            yield i, j
            i, j = i + 1, j + 1
        elif i < len(a) and best[i, j] == best[i + 1, j]:
            yield i, None
            i += 1
        else:
            yield None, j
            j += 1


def _compare_steps(a: Run, i: int | None, b: Run, j: int | None) -> AlignedStep:
    if i is None or j is None:
        tools = [None if at is None else run.steps[at].tool for run, at in ((a, i), (b, j))]
        return AlignedStep(tools[0] or tools[1] or "", i, j, (Change("tool", *tools),))
    ours, theirs = a.steps[i], b.steps[j]
    changes = _changed_keys("arguments", ours.arguments, theirs.arguments)
    if ours.returned != theirs.returned:
        results = (s.returned if s.result is None else s.result for s in (ours, theirs))
        changes += (Change("result", *results),)
    changes += _changes(ours, theirs, "status", "evidence", "confidence", "redactions")
    return AlignedStep(ours.tool, i, j, changes)


def _changes(a: object, b: object, *fields: str) -> tuple[Change, ...]:
    changes = (Change(field, getattr(a, field), getattr(b, field)) for field in fields)
    return tuple(change for change in changes if change.a != change.b)


def _changed_keys(prefix: str, a: dict[str, Any], b: dict[str, Any]) -> tuple[Change, ...]:
    return tuple(
        Change(f"{prefix}.{key}", a.get(key), b.get(key))
        for key in sorted(a | b)
        if key not in a or key not in b or a[key] != b[key]
    )
