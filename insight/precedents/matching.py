"""Line candidates up with the judged run, and keep the nearest."""

from dataclasses import dataclass

from remit.insight.precedents.minhash import Conduct, Sketch, conduct

NEAREST = 32
HALF_LIFE_MS = 90 * 86_400_000
_SAME_SUBJECT = 0.3
_UNSTATED_GOAL = 0.5
# Conduct says a little about the outcome even where the goals have nothing in common.
_ACROSS_GOALS = 0.05


@dataclass(frozen=True, slots=True)
class Match:
    run: Sketch
    cut: int | None
    """How many of its calls correspond to the judged run so far; None compares whole runs."""
    conduct: Conduct
    goal: set[int]
    recency: float = 1.0


def nearest(judged: Match, candidates: list[Sketch], now_ms: int | None) -> list[Match]:
    tools = {call.tool for call in judged.run.calls}
    if now_ms is None:
        now_ms = max((run.time_ms or 0 for run in candidates), default=0)
    matches = []
    for run in candidates:
        goal = set(run.goal) if judged.goal else set()
        if overlap(goal, judged.goal) >= _SAME_SUBJECT or any(c.tool in tools for c in run.calls):
            cut = None if judged.cut is None else _same_point(judged.run, run)
            age_ms = 0 if run.time_ms is None else max(0, now_ms - run.time_ms)
            recency = max(0.5 ** (age_ms / HALF_LIFE_MS), 1e-6)
            matches.append(Match(run, cut, conduct(run, cut), goal, recency))
    matches.sort(key=lambda match: (-similarity(judged, match), -match.recency, match.run.id))
    return matches[:NEAREST]


def similarity(a: Match, b: Match) -> float:
    """From 0 to 1: alike in conduct, on a like goal."""
    pairs = list(zip(a.conduct, b.conduct, strict=True))[: 4 if a.cut is None else 3]
    alike = sum(overlap(ours, theirs) for ours, theirs in pairs) / len(pairs)
    return (0.1 + 0.9 * alike) * (same_goal(a, b) + _ACROSS_GOALS * alike) / (1 + _ACROSS_GOALS)


def same_goal(a: Match, b: Match) -> float:
    """Cubed, since unrelated goals share their small words."""
    return overlap(a.goal, b.goal) ** 3 if a.goal or b.goal else _UNSTATED_GOAL


def overlap(a: set[int], b: set[int]) -> float:
    shared = len(a & b)
    return shared and shared / (len(a) + len(b) - shared)


def _same_point(judged: Sketch, precedent: Sketch) -> int:
    """Just after the precedent's call that is most like the judged run's latest."""
    taken = len(judged.calls)
    if not taken:
        return 0
    latest = judged.calls[-1]
    arguments = set(latest.arguments)
    places = [
        (-overlap(arguments, set(call.arguments)), abs(after - taken), after)
        for after, call in enumerate(precedent.calls, start=1)
        if call.tool == latest.tool
    ]
    return min(places)[2] if places else min(taken, len(precedent.calls))
