"""How humans answered calls like one that waits for them, and what came of those."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from remit.insight.runs import EVIDENCE_NOT_CAUSE
from remit.insight.suggest.conditions import Path, Quantity, Scalar, scalars
from remit.insight.suggest.rulings import Ruling

ALGORITHM = "call-precedents/1"
_NEAREST = 10


@dataclass(frozen=True, slots=True)
class PastCall:
    key: str
    session: str
    time_ms: int
    similarity: float
    args: dict[str, Any]
    facts: dict[str, Any]
    verdict: str
    """approved, edited or rejected"""
    aftermath: str | None
    """incident, rollback, or the failure of its run"""


@dataclass(frozen=True, slots=True)
class Precedents:
    summary: str
    calls: tuple[PastCall, ...] = ()
    algorithm: str = ALGORITHM
    caveat: str = EVIDENCE_NOT_CAUSE


def precedents_of(call: Ruling, answered: list[Ruling]) -> Precedents:
    """`answered` are calls of the same tool, the newest first."""
    ours = _fields(call)
    others = (it for it in answered if it.key != call.key and it.context)
    scored = sorted(((_likeness(ours, _fields(it)), it) for it in others), key=lambda it: -it[0])
    calls = tuple(
        PastCall(
            it.key,
            it.session,
            it.time_ms,
            round(likeness, 3),
            it.context["args"],
            it.context["facts"],
            it.verdict,
            it.aftermath,
        )
        for likeness, it in scored[:_NEAREST]
    )
    return Precedents(_summary(call.tool, calls), calls)


def _summary(tool: str, calls: tuple[PastCall, ...]) -> str:
    if not calls:
        return f"No precedents: no human has answered another call of {tool}."
    verdicts = Counter(call.verdict for call in calls)
    after = Counter(call.aftermath for call in calls)
    told = [f"{count} {verdict}" for verdict, count in sorted(verdicts.items())]
    later = {"rollback": "later rolled back", "incident": "followed by an incident"}
    later["failure"] = "in a run that failed"
    told += [f"{after[kind]} {words}" for kind, words in later.items() if after[kind]]
    nearest = f"{len(calls)} nearest calls" if len(calls) > 1 else "one earlier call"
    return f"The {nearest}: {', '.join(told)}."


def _fields(call: Ruling) -> dict[Path, Scalar]:
    return dict(scalars({part: call.context.get(part, {}) for part in ("args", "facts")}))


def _likeness(a: dict[Path, Scalar], b: dict[Path, Scalar]) -> float:
    paths = a.keys() | b.keys()
    return sum(_alike(a.get(path), b.get(path)) for path in paths) / len(paths) if paths else 1.0


def _alike(a: Scalar | None, b: Scalar | None) -> float:
    if a != b and isinstance(a, Quantity) and isinstance(b, Quantity) and a * b > 0:
        return min(float(a) / float(b), float(b) / float(a))
    return float(a == b)
