"""What cohorts are compared on. A measure gives a run's named figures, or None if unrecorded."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from remit.insight.runs import Run

Figures = dict[str, float] | None


@dataclass(frozen=True, slots=True)
class Measure:
    name: str
    of: Callable[[Run], Figures]
    ranked: bool = False
    """Test ranks, so that one enormous run neither makes a difference nor hides one."""


def _present(names: Iterable[str]) -> Figures:
    return dict.fromkeys(names, 1.0)


def _amount(value: float | None) -> Figures:
    return None if value is None else {"mean": value}


def _transitions(run: Run) -> Figures:
    tools = ["(start)", *(step.tool for step in run.steps), "(end)"]
    return _present(f"{earlier} > {later}" for earlier, later in pairwise(tools))


def _confidence(run: Run) -> Figures:
    stated = [step.confidence for step in run.steps if step.confidence is not None]
    return _amount(fmean(stated) if stated else None)


MEASURES = (
    Measure("evidence", lambda run: _present(e for step in run.steps for e in step.consulted)),
    Measure("policy", lambda run: _present([run.labels.get("policy", "(none)")])),
    Measure("redaction", lambda run: _present(r for step in run.steps for r in step.redactions)),
    Measure("confidence", _confidence, ranked=True),
    Measure("actions", _transitions),
    Measure("steps", lambda run: _amount(len(run.steps)), ranked=True),
    Measure("refusals", lambda run: _present(s.status for s in run.steps if s.status != "ok")),
    Measure("cost", lambda run: _amount(run.cost), ranked=True),
    Measure("tokens", lambda run: _amount(run.tokens), ranked=True),
    Measure("outcome", lambda run: None if run.outcome == "unknown" else _present([run.outcome])),
)
