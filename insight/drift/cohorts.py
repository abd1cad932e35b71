"""Test whether two cohorts of runs differ by more than chance."""

import math
import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from remit.insight.drift.measures import MEASURES, Measure
from remit.insight.drift.significance import holm, permutation_p, ranks
from remit.insight.runs import EVIDENCE_NOT_CAUSE, Run

ALGORITHM = "cohort-drift/1"
MAX_RUNS = 2_000
_MAX_FIGURES = 500
_NEARLY_ALL = 0.75
_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Difference:
    """A mean, or the share of runs that have something, with runs from the higher side."""

    what: str
    a: float
    b: float
    runs: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Finding:
    measure: str
    p_value: float
    differences: tuple[Difference, ...]
    adjusted_p_value: float = 1.0
    significant: bool = False


@dataclass(frozen=True, slots=True)
class CohortDrift:
    drifted: bool
    findings: tuple[Finding, ...]
    untested: tuple[str, ...]
    """Measures that one cohort never recorded, or that are the same in every run."""
    a: tuple[str, ...]
    b: tuple[str, ...]
    level: float
    seed: int
    same_goals: bool
    left_out: int
    """Runs on a goal that the other cohort lacks, or past the limit."""
    too_few: bool
    """So few runs were compared that no difference, however stark, could be significant."""
    algorithm: str = ALGORITHM
    caveat: str = EVIDENCE_NOT_CAUSE

    @property
    def warnings(self) -> list[str]:
        """Why finding no drift may not mean that there is none."""
        why = "with no like goal on the other side, or " * self.same_goals
        runs = f"{self.left_out:,} run{'s' * (self.left_out != 1)}"
        left_out = f"Left out, {why}past the limit of {MAX_RUNS:,} a side: {runs}."
        too_few = "With so few runs, no difference could be told from chance. Give it more."
        return [left_out] * bool(self.left_out) + [too_few] * self.too_few


def compare_cohorts(
    a: Iterable[Run],
    b: Iterable[Run],
    *,
    same_goals: bool | None = None,
    level: float = 0.05,
    seed: int = 0,
) -> CohortDrift:
    """With `same_goals`, compare runs only with runs on their own goal: a far keener test.

    Left unset, it is used when nearly every run's goal occurs in both cohorts.
    """
    if not 0 < level < 1:
        raise ValueError(f"the level is {level}; give a share between 0 and 1, such as 0.05")
    ours, theirs = list(a), list(b)
    given = len(ours) + len(theirs)
    shared = {run.goal for run in ours} & {run.goal for run in theirs} - {""}
    if same_goals is None:
        same_goals = all(
            sum(run.goal in shared for run in side) > _NEARLY_ALL * len(side)
            for side in (ours, theirs)
        )
    if same_goals:
        ours, theirs = ([run for run in side if run.goal in shared] for side in (ours, theirs))
    if not ours or not theirs:
        cause = "the cohorts share no goal" if same_goals else "a cohort is empty"
        raise ValueError(f"{cause}; choose runs for both sides")
    ours, theirs = _sample(ours, seed), _sample(theirs, seed)
    tests = {m.name: _test(m, ours, theirs, same_goals, seed) for m in MEASURES}
    adjusted = holm({name: test.p_value for name, test in tests.items() if test})
    findings = tuple(
        replace(
            test, adjusted_p_value=round(adjusted[name], 6), significant=adjusted[name] <= level
        )
        for name, test in tests.items()
        if test
    )
    drifted = any(finding.significant for finding in findings)
    return CohortDrift(
        drifted,
        findings,
        tuple(name for name, test in tests.items() if not test),
        tuple(run.id for run in ours),
        tuple(run.id for run in theirs),
        level,
        seed,
        same_goals,
        given - len(ours) - len(theirs),
        not drifted and _least_p(ours, theirs, same_goals) * max(len(findings), 1) > level,
    )


def _least_p(a: list[Run], b: list[Run], same_goals: bool) -> float:
    """One in all the ways to deal the runs; two, if swapping the cohorts is among those."""
    ours, theirs = (Counter(run.goal * same_goals for run in side) for side in (a, b))
    deals = math.prod(math.comb(count + theirs[goal], count) for goal, count in ours.items())
    return (1 + (ours == theirs)) / deals


def _sample(runs: list[Run], seed: int) -> list[Run]:
    runs = sorted(runs, key=lambda run: run.id)
    return runs if len(runs) <= MAX_RUNS else random.Random(seed).sample(runs, MAX_RUNS)


def _test(
    measure: Measure, a: list[Run], b: list[Run], same_goals: bool, seed: int
) -> Finding | None:
    rows = [
        (at < len(a), run, figures)
        for at, run in enumerate(a + b)
        if (figures := measure.of(run)) is not None
    ]
    counts = Counter(name for _, _, figures in rows for name in figures)
    names = sorted(counts, key=lambda name: (-counts[name], name))[:_MAX_FIGURES]
    table = np.array(
        [[figures.get(name, 0) for name in names] for *_, figures in rows], dtype=float
    )
    in_a = np.array([side for side, _, _ in rows], dtype=bool)
    if in_a.all() or not in_a.any() or (table == table[0]).all():
        return None
    goals: dict[str, int] = {}
    strata = [goals.setdefault(run.goal, len(goals)) if same_goals else 0 for _, run, _ in rows]
    p_value = permutation_p(ranks(table) if measure.ranked else table, in_a, np.array(strata), seed)
    ids = [run.id for _, run, _ in rows]
    return Finding(measure.name, p_value, _widest(names, table, in_a, ids))


def _widest(
    names: list[str], table: NDArray[np.float64], in_a: NDArray[np.bool_], ids: list[str]
) -> tuple[Difference, ...]:
    a, b = table[in_a].mean(axis=0), table[~in_a].mean(axis=0)
    differences = []
    for at in np.argsort(-abs(a - b), kind="stable")[:_SHOWN]:
        if a[at] != b[at]:
            higher = np.where(in_a == (a[at] > b[at]), table[:, at], 0)
            cited = tuple(ids[r] for r in np.argsort(-higher, kind="stable")[:_SHOWN] if higher[r])
            differences.append(Difference(names[at], float(a[at]), float(b[at]), cited))
    return tuple(differences)
