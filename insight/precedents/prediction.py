"""Nearest precedents, likely next steps and outcomes, and the blast radius."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

from remit.insight.precedents.index import EVERY_RUN, Index
from remit.insight.precedents.matching import Match, similarity
from remit.insight.precedents.minhash import Call, Sketch, sketch
from remit.insight.precedents.signals import base_rate
from remit.insight.precedents.success_estimate import ALGORITHM, Evidence, chance_of_success
from remit.insight.runs import EVIDENCE_NOT_CAUSE, Outcome, Run, Step
from remit.schemas.forecasts import Score

END = "(end)"
_SHOWN = 10


@dataclass(frozen=True, slots=True)
class Precedent:
    run: str
    name: str
    similarity: float
    outcome: Outcome
    time_ms: int | None


@dataclass(frozen=True, slots=True)
class Share:
    """Something that these runs have, and their share of the precedents by weight."""

    value: str
    share: float
    runs: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class BlastRadius:
    """What precedents went on to touch. Known reads and refused calls are left out."""

    entities: tuple[Share, ...] = ()
    later_effects: tuple[Share, ...] = ()
    most_entities: int = 0


@dataclass(frozen=True, slots=True)
class Confidence:
    score: float = 0.0
    sample_size: float = 0.0
    recency: float = 0.0
    variance: float = 0.0


@dataclass(frozen=True, slots=True)
class Prediction:
    summary: str
    base_rate: float | None
    success: float | None = None
    confidence: Confidence = Confidence()
    precedents: tuple[Precedent, ...] = ()
    outcomes: tuple[Share, ...] = ()
    next_steps: tuple[Share, ...] = ()
    blast_radius: BlastRadius = BlastRadius()
    algorithm: str = ALGORITHM
    caveat: str = EVIDENCE_NOT_CAUSE
    score: Score | None = None
    """How well `success` has foretold this history. None while that is too short to fit."""


Weighted = list[tuple[Match, float]]


def predict(
    index: Index,
    run: Run,
    proposed: Step | None = None,
    *,
    now_ms: int | None = None,
    reads: Collection[str] = (),
) -> Prediction:
    """Judge a run, or the action that it proposes next. The run is never its own precedent.

    `reads` are tools known not to write, for precedents that do not say.
    """
    run = replace(run, outcome="unknown")
    itself = {run.id, *(_copies(index, sketch(run)) if run.imported else ())}
    if proposed:
        run = replace(run.so_far(len(run.steps)), steps=(*run.steps, proposed))
    tool, now_ms = proposed.tool if proposed else None, run.time_ms if now_ms is None else now_ms
    judged, matches, tallies = evidence = Evidence.on(index, sketch(run), tool, now_ms, itself)
    base = round(base_rate(tallies), 4) if tallies[EVERY_RUN][1] else None
    if not matches:
        return Prediction("No precedents: no recorded run is like this one.", base)

    weighted = [(match, similarity(judged, match) * match.recency) for match in matches]
    known = [(match, weight) for match, weight in weighted if match.run.outcome != "unknown"]
    success, score = chance_of_success(index, evidence, itself)
    confidence = _confidence(known)
    return Prediction(
        _summary(len(matches), success, confidence),
        base,
        success and round(success, 4),
        confidence,
        tuple(
            Precedent(
                m.run.id, m.run.name, round(weight / m.recency, 4), m.run.outcome, m.run.time_ms
            )
            for m, weight in weighted
        ),
        _shares(weighted, lambda match: [match.run.outcome]),
        () if run.finished else _shares(weighted, _next_step),
        _blast_radius(weighted, reads, with_latest=proposed is not None),
        score=score,
    )


def _copies(index: Index, run: Sketch) -> list[str]:
    """A trace's id is a digest, so with its verdict or its end cut off it has another."""

    def begun(it: Sketch) -> list[tuple[str, list[int]]]:
        return [(call.tool, call.arguments) for call in it.calls[: len(run.calls)]]

    return [it.id for it in index.namesakes(run) if begun(it) == begun(run)]


def _summary(count: int, success: float | None, confidence: Confidence) -> str:
    found = f"{count} precedent{'s' * (count != 1)}"
    if success is None:
        return f"{found}, but no outcome is recorded."
    if confidence.sample_size < 1:
        return f"{found}, too few, distant or old to say much: about {success:.0%} succeed."
    return f"{found}: a {success:.0%} chance of success, with confidence {confidence.score:.2f}."


def _confidence(known: Weighted) -> Confidence:
    if not known:
        return Confidence()
    size = sum(weight / match.recency for match, weight in known)
    total = sum(weight for _, weight in known) or 1.0
    rate = sum(weight for match, weight in known if match.run.outcome == "success") / total
    recency, variance = total / (size or 1.0), rate * (1 - rate)
    score = size / (size + 3) * recency * (1 - 3 * variance)
    return Confidence(*(round(value, 4) for value in (score, size, recency, variance)))


def _shares(weighted: Weighted, values_of: Callable[[Match], Iterable[str]]) -> tuple[Share, ...]:
    total = sum(weight for _, weight in weighted) or 1.0
    holders: defaultdict[str, Weighted] = defaultdict(list)
    for match, weight in weighted:
        for value in set(values_of(match)):
            holders[value].append((match, weight))
    shares = [
        Share(value, round(sum(w for _, w in held) / total, 4), tuple(m.run.id for m, _ in held))
        for value, held in holders.items()
    ]
    return tuple(sorted(shares, key=lambda share: (-share.share, share.value))[:_SHOWN])


def _next_step(match: Match) -> list[str]:
    following = [call.tool for call in match.run.calls[match.cut :]]
    return following[:1] or [END] * match.run.finished


def _blast_radius(weighted: Weighted, reads: Collection[str], *, with_latest: bool) -> BlastRadius:
    def may_write(call: Call) -> bool:
        return call.tool not in reads if call.writes is None else call.writes

    def effects(match: Match, back: int = 0) -> list[Call]:
        calls = match.run.calls[max((match.cut or 0) - back, 0) :]
        return [c for c in calls if may_write(c) and c.status in ("ok", "unanswered")]

    def entities(match: Match) -> set[str]:
        touched = effects(match, back=with_latest)
        return {f"{name}={value}" for call in touched for name, value in call.entities}

    return BlastRadius(
        _shares(weighted, entities),
        _shares(weighted, lambda match: [call.tool for call in effects(match)]),
        max(len(entities(match)) for match, _ in weighted),
    )
