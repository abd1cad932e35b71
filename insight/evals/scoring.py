"""A candidate's runs against a regression set."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from remit.insight.evals.cases import Case, composed, trait
from remit.insight.runs import EVIDENCE_NOT_CAUSE, Run

ALGORITHM = "eval/1"
_ROUNDING = 1e-9

Judge = Callable[[Case, Run], str | None]
"""Says what is wrong with a run that keeps the rules, if anything is."""


@dataclass(frozen=True, slots=True)
class Marked:
    run: str
    name: str
    faults: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Scored:
    """`score` is the share of its runs with no fault. A case that was not run scores 0."""

    case: str
    baseline: float
    score: float
    runs: tuple[Marked, ...]

    @property
    def is_worse(self) -> bool:
        return self.score < self.baseline - _ROUNDING


@dataclass(frozen=True, slots=True)
class Evaluation:
    dropped: bool
    baseline: float
    score: float
    tolerance: float
    cases: tuple[Scored, ...]
    unmatched_runs: int
    algorithm: str = ALGORITHM
    caveat: str = EVIDENCE_NOT_CAUSE


def evaluate(
    cases: Sequence[Case], runs: Sequence[Run], *, tolerance: float = 0, judge: Judge | None = None
) -> Evaluation:
    """Each case weighs the same. A judge can only take a pass away."""
    filed = defaultdict(list)
    for names in {tuple(case.match) for case in cases}:
        for run in sorted(runs, key=lambda run: run.id):
            filed[tuple((name, trait(run, name)) for name in names)].append(run)
    scored = []
    for case in cases:
        alike = filed[tuple((k, composed(v)) for k, v in case.match.items())]
        scored.append(scored_by(case, [mark(case, run, judge) for run in alike]))
    matched = {marked.run for it in scored for marked in it.runs}
    return summed_up(scored, tolerance, sum(run.id not in matched for run in runs))


def summed_up(scored: Sequence[Scored], tolerance: float, unmatched_runs: int = 0) -> Evaluation:
    baseline, score = fmean(it.baseline for it in scored), fmean(it.score for it in scored)
    return Evaluation(
        score < baseline - tolerance - _ROUNDING,
        round(baseline, 6),
        round(score, 6),
        tolerance,
        tuple(scored),
        unmatched_runs,
    )


def mark(case: Case, run: Run, judge: Judge | None) -> Marked:
    faults = tuple(case.faults(run))
    if judge and not faults and (objection := judge(case, run)):
        faults = (f"the judge says: {objection}",)
    return Marked(run.id, run.name, faults)


def scored_by(case: Case, marks: Sequence[Marked]) -> Scored:
    score = fmean(not marked.faults for marked in marks) if marks else 0.0
    return Scored(case.name, case.baseline, score, tuple(marks))
