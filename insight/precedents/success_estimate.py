"""The chance of success, by weights that the index's own runs fit.

Each recent run of known outcome is an example: its signals, worked out as if it were new, and
whether it succeeded. Finished runs and runs in progress each have their own weights.
"""

from collections.abc import Collection
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from remit.insight.precedents import fitting
from remit.insight.precedents.index import EVERY_RUN, Index
from remit.insight.precedents.matching import Match, nearest
from remit.insight.precedents.minhash import Sketch, conduct, hashed
from remit.insight.precedents.signals import Tallies, Vector, base_rate, signals
from remit.schemas.forecasts import Score

ALGORITHM = "precedents/2"
MOST_EXAMPLES = 400
FEWEST_OF_EACH_OUTCOME = 10
_MOST_RUNS_BETWEEN_FITS = 2_000


class Evidence(NamedTuple):
    judged: Match
    matches: list[Match]
    tallies: Tallies

    @classmethod
    def on(
        cls,
        index: Index,
        run: Sketch,
        proposed_tool: str | None,
        now_ms: int | None,
        without: Collection[str],
    ) -> "Evidence":
        cut = None if run.finished else len(run.calls)
        judged = Match(run, cut, conduct(run, cut), set(run.goal))
        matches = nearest(judged, index.near(run, proposed_tool, without=without), now_ms)
        traits = {EVERY_RUN, *(it for match in (judged, *matches) for it in match.run.traits)}
        return cls(judged, matches, index.tallies(traits, without=without))

    def signals(self) -> Vector | None:
        known = [match for match in self.matches if match.run.outcome != "unknown"]
        return signals(self.judged, known, self.tallies) if known else None


class Fit(msgspec.Struct, frozen=True):
    """With too few examples it has no weights, and no score."""

    tally: tuple[int, int]  # the index's successes and runs at the time
    examples: dict[str, tuple[bool, list[float]]]  # by run
    weights: list[float] | None = None
    score: Score | None = None


def chance_of_success(
    index: Index, evidence: Evidence, without: Collection[str]
) -> tuple[float | None, Score | None]:
    if (ours := evidence.signals()) is None:
        return None, None
    fit = fit_of(index, finished=evidence.judged.run.finished)
    if fit.weights is None:
        weights = fitting.starting_weights(base_rate(evidence.tallies))
    elif any(run_id in fit.examples for run_id in without):
        weights = fitting.fit(*_table([it for at, it in fit.examples.items() if at not in without]))
    else:
        weights = np.array(fit.weights)
    doubt = 1 / (min(evidence.tallies[EVERY_RUN][1], MOST_EXAMPLES) + 2)  # so many can show no more
    return float(np.clip(fitting.chances(weights, ours), doubt, 1 - doubt)), fit.score


def fit_of(index: Index, *, finished: bool) -> Fit:
    """The saved one, until a tenth of the outcomes are new. Fitting takes a few seconds."""
    name = f"{ALGORITHM} {'finished' if finished else 'so far'}"
    tally = index.tallies([EVERY_RUN], without=())[EVERY_RUN]
    if saved := index.saved_fit(name):
        fit = msgspec.msgpack.decode(saved, type=Fit)
        news = max(abs(now - then) for now, then in zip(tally, fit.tally, strict=True))
        if news <= min(fit.tally[1] // 10, _MOST_RUNS_BETWEEN_FITS):
            return fit
    fit = _fitted(index, tally, finished)
    index.save_fit(name, msgspec.msgpack.encode(fit))
    return fit


def _fitted(index: Index, tally: tuple[int, int], finished: bool) -> Fit:
    runs, examples = index.latest_with_outcomes(MOST_EXAMPLES), {}
    if not _is_enough([run.outcome == "success" for run in runs]):
        return Fit(tally, {})
    for run in runs:
        asked, tool = (run, None) if finished else _in_progress(run)
        if asked.finished == finished:
            itself = {run.id, *(it.id for it in index.namesakes(run) if it.calls == run.calls)}
            evidence = Evidence.on(index, asked, tool, run.time_ms, itself)
            if (found := evidence.signals()) is not None:
                examples[run.id] = (run.outcome == "success", found.tolist())
    if not _is_enough([succeeded for succeeded, _ in examples.values()]):
        return Fit(tally, {})
    table = _table([*examples.values()])
    return Fit(tally, examples, fitting.fit(*table).tolist(), fitting.cross_validate(*table))


def _is_enough(succeeded: list[bool]) -> bool:
    return min(succeeded.count(True), succeeded.count(False)) >= FEWEST_OF_EACH_OUTCOME


def _in_progress(run: Sketch) -> tuple[Sketch, str | None]:
    """The run as it proposed one of its writes, or failing that any call, and that call's tool."""
    so_far = replace(run, outcome="unknown", finished=False, claims=[])
    places = [at for at, call in enumerate(run.calls) if call.writes] or range(len(run.calls))
    if not places:
        return so_far, None
    at = places[hashed(run.id) % len(places)]
    proposed = replace(run.calls[at], status="ok", returned=None)
    return replace(so_far, calls=[*run.calls[:at], proposed]), proposed.tool


def _table(examples: list[tuple[bool, list[float]]]) -> tuple[Vector, Vector]:
    succeeded, rows = zip(*examples, strict=True)
    return np.array(rows), np.array(succeeded, dtype=float)
