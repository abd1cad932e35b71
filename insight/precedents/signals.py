"""What a run and its precedents say about success, as numbers for `fitting` to weigh.

Most signals are one opinion on how far the log odds lie from those of the base rate. With no
history to go by, the opinions of each family are averaged.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from remit.insight.precedents.index import EVERY_RUN
from remit.insight.precedents.matching import Match

Tallies = dict[str, tuple[int, int]]
Vector = np.ndarray[Any, np.dtype[np.float64]]

_ASPECTS = ("tools", "arguments", "results", "claims", "last call")
_RECORDS = ("record of its author", "record of its ending")
_VOTES = ("goal", "entities", "tools", "last call", *(f"situation and {it}" for it in _ASPECTS))
_PLAIN = ("successes in its situation", "calls", "tools used", "calls that failed")

STARTING_WEIGHTS = {
    **dict.fromkeys(_RECORDS, 1.0),
    **{f"runs like it in {it}": 1 / len(_VOTES) for it in _VOTES},
    **{f"agreement with successes in {it}": 1 / len(_ASPECTS) for it in _ASPECTS},
    **dict.fromkeys(_PLAIN, 0.0),
}


def base_rate(tallies: Tallies) -> float:
    successes, runs = tallies[EVERY_RUN]
    return (successes + 1) / (runs + 2)


def log_odds(probability: float) -> float:
    return math.log(probability / (1 - probability))


def signals(judged: Match, precedents: list[Match], tallies: Tallies) -> Vector:
    """In the order of `STARTING_WEIGHTS`. Every precedent has a known outcome."""
    base, runs = base_rate(tallies), [judged, *precedents]
    succeeded = np.array([match.run.outcome == "success" for match in precedents])
    recency = np.array([match.recency for match in precedents])
    surprises = succeeded - np.array([_rate(it.run.traits[0], tallies) for it in precedents])

    goal = _likeness(_members(match.goal for match in runs))
    entities = _likeness(_members(map(_entities, runs)))
    # Customers word one goal in many ways, but it leads to the same orders and accounts.
    situation = np.maximum(goal, entities) ** 2
    aspects = [_members(sets) for sets in zip(*map(_conduct, runs), strict=True)]
    alike = [_likeness(members) for members in aspects]
    kernels = [goal, entities, alike[0], alike[-1], *(situation * it for it in alike)]
    votes = [_vote(kernel, surprises, recency) for kernel in kernels]

    # A goal that differs by one word may rightly need other arguments and another answer.
    peers = np.where(np.isclose(goal, 1), 1, entities**2)[0, 1:] * recency * succeeded
    support = peers.sum() / (peers.sum() + 1)
    agreements = [support * (_agreement(members, peers) - base) for members in aspects]

    records = [log_odds(_rate(trait, tallies)) - log_odds(base) for trait in judged.run.traits]
    calls = judged.run.calls
    failed = sum(call.status in ("refused", "denied") for call in calls)
    counts = np.log1p([len(calls), len({call.tool for call in calls}), failed])
    opinions = 4 * np.array([*votes, *agreements])  # the slope of the log odds at an even chance
    return np.array([*(*records, 0.0)[: len(_RECORDS)], *opinions, support, *counts])


def _rate(trait: str, tallies: Tallies) -> float:
    """As if two more runs had fared like the average, so that one run proves little."""
    successes, runs = tallies[trait]
    return (successes + 2 * base_rate(tallies)) / (runs + 2)


def _entities(match: Match) -> set[str]:
    return {value for call in match.run.calls[: match.cut] for _, value in call.entities}


def _conduct(match: Match) -> tuple[set[int], ...]:
    done = [call for call in match.run.calls[: match.cut] if call.status == "ok"]
    return (*match.conduct, set(done[-1].arguments) or {0} if done else {0})


def _members(sets: Iterable[Iterable[object]]) -> Vector:
    """A row for each set, and a column for each thing that some set holds."""
    columns: dict[object, int] = {}
    rows: Sequence[list[int]] = [[columns.setdefault(it, len(columns)) for it in s] for s in sets]
    members = np.zeros((len(rows), len(columns)))
    for number, held in enumerate(rows):
        members[number, held] = 1
    return members


def _likeness(members: Vector) -> Vector:
    """The cosine of each pair of rows. What few of them hold counts for more."""
    weighted = members * np.log1p(len(members) / members.sum(axis=0))
    unit = weighted / np.maximum(np.linalg.norm(weighted, axis=1, keepdims=True), 1e-9)
    likeness: Vector = unit @ unit.T
    return likeness


def _vote(kernel: Vector, surprises: Vector, recency: Vector) -> float:
    """How far like runs beat their authors' records, by kernel ridge regression.

    Unlike a show of hands, it counts ten copies of one distant run as little more than one.
    """
    among = kernel[1:, 1:] + np.diag(1 / recency)
    return float(kernel[0, 1:] @ np.linalg.solve(among, surprises))


def _agreement(members: Vector, peers: Vector) -> float:
    """How much the run has of what its peers have in common, from 0 to 1."""
    common = (peers @ members[1:]) ** 2
    return float(common @ members[0] / common.sum()) if common.any() else 0.0
