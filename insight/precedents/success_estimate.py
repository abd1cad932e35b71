"""The chance of success: a track record, corrected by how the nearest precedents fared."""

import math
from collections import defaultdict

import numpy as np

from remit.insight.precedents.index import EVERY_RUN
from remit.insight.precedents.matching import Match, similarity

Tallies = dict[str, tuple[int, int]]

# docs/precedents.md says which runs these weights were chosen on.
_PRIOR_RUNS = 10
_NOISE = 0.2
_SLOPE_SO_FAR = 4.5
_SLOPE_FINISHED = 5.0
_CONSENSUS = 8.0
_USUAL_SHORTFALL = 0.12
_NEVER_CERTAIN = 0.02


def base_rate(tallies: Tallies) -> float:
    successes, runs = tallies[EVERY_RUN]
    return (successes + 1) / (runs + 2)


def chance_of_success(judged: Match, precedents: list[Match], tallies: Tallies) -> float:
    finished = judged.cut is None
    log_odds = _track_record(judged, tallies)
    log_odds += (_SLOPE_FINISHED if finished else _SLOPE_SO_FAR) * _surprise(
        judged, precedents, tallies
    )
    if finished:
        log_odds += _CONSENSUS * _consensus(judged, precedents)
    return min(max(_probability(log_odds), _NEVER_CERTAIN), 1 - _NEVER_CERTAIN)


def _track_record(match: Match, tallies: Tallies) -> float:
    """Log odds from traits alone. A trait seen in few runs moves them little."""
    base = base_rate(tallies)
    traits = match.run.traits if match.cut is None else match.run.traits[:1]
    rates = [(tallies[t][0] + _PRIOR_RUNS * base) / (tallies[t][1] + _PRIOR_RUNS) for t in traits]
    return _log_odds(base) + sum(_log_odds(rate) - _log_odds(base) for rate in rates)


def _surprise(judged: Match, precedents: list[Match], tallies: Tallies) -> float:
    """How far runs like this beat their track record, by kernel ridge regression.

    Unlike a vote, it counts ten copies of one distant run as little more than one.
    """
    kernel = np.diag([1 + _NOISE / match.recency for match in precedents])
    for i, a in enumerate(precedents):
        kernel[i, :i] = kernel[:i, i] = [similarity(a, b) for b in precedents[:i]]
    surprises = [
        (match.run.outcome == "success") - _probability(_track_record(match, tallies))
        for match in precedents
    ]
    weights = np.linalg.solve(kernel, surprises)
    return float(weights @ [similarity(judged, match) for match in precedents])


def _consensus(judged: Match, precedents: list[Match]) -> float:
    """Negative if the run left out what successes on the same goal all did or said.

    A goal that differs by one word may rightly need other arguments and another answer.
    """
    successes = [
        (match, match.recency)
        for match in precedents
        if match.run.outcome == "success" and match.goal and match.goal == judged.goal
    ]
    total = sum(weight for _, weight in successes)
    if not successes:
        return 0.0
    shortfalls = []
    for aspect, ours in enumerate(judged.conduct):
        shares: defaultdict[int, float] = defaultdict(float)
        for match, weight in successes:
            for item in match.conduct[aspect]:
                shares[item] += weight / total
        missed = sum(share**4 for item, share in shares.items() if item not in ours)
        shortfalls.append(missed / sum(share**4 for share in shares.values()))
    return total / (total + 1) * (_USUAL_SHORTFALL - sum(shortfalls) / len(shortfalls))


def _log_odds(probability: float) -> float:
    return math.log(probability / (1 - probability))


def _probability(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2
