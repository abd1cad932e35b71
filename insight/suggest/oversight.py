"""How much agents do unattended, and which rules have stopped deserving it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from remit.insight.runs import EVIDENCE_NOT_CAUSE
from remit.insight.suggest.rulings import Ruling

ALGORITHM = "oversight/2"
WEEK_MS = 7 * 86_400_000
_RECENT_CALLS = 100
_FIRST_MONDAY_MS = 4 * 86_400_000


@dataclass(frozen=True, slots=True)
class Autonomy:
    agent: str
    period_start_ms: int
    calls: int
    unattended: int
    share: float
    runs: tuple[str, ...]
    algorithm: str = ALGORITHM
    caveat: str = EVIDENCE_NOT_CAUSE


@dataclass(frozen=True, slots=True)
class Withdrawal:
    rule: str
    reason: str
    calls: int
    runs: tuple[str, ...]
    algorithm: str = ALGORITHM
    caveat: str = EVIDENCE_NOT_CAUSE


def autonomy(rulings: Iterable[Ruling], period_ms: int = WEEK_MS) -> list[Autonomy]:
    """Each agent's unattended share, for each period in which it acted. Weeks start on Monday."""
    if period_ms < 1:
        raise ValueError(f"the period is {period_ms} ms; give a positive one")
    periods = defaultdict(list)
    for ruling in rulings:
        start_ms = ruling.time_ms - (ruling.time_ms - _FIRST_MONDAY_MS) % period_ms
        periods[ruling.agent, start_ms].append(ruling)
    shares = []
    for (agent, start_ms), calls in sorted(periods.items()):
        alone = sum(call.verdict == "unattended" for call in calls)
        runs = tuple(sorted({call.run for call in calls}))
        shares.append(Autonomy(agent, start_ms, len(calls), alone, alone / len(calls), runs))
    return shares


def withdrawals(rulings: Iterable[Ruling], *, rollback_share: float = 0.05) -> list[Withdrawal]:
    """Propose taking a rule back after any incident under it, or repeated recent setbacks."""
    by_rule = defaultdict(list)
    for ruling in sorted(rulings, key=lambda ruling: (ruling.time_ms, ruling.run)):
        if ruling.verdict == "unattended":
            by_rule[ruling.rule].append(ruling)
    proposals = []
    for rule, calls in sorted(by_rule.items()):
        recent = calls[-_RECENT_CALLS:]
        if runs := [call.run for call in calls if call.aftermath == "incident"]:
            reason = f"an incident followed {len(runs)} of its {len(calls)} unattended calls"
        else:
            runs = [call.run for call in recent if call.aftermath]
            if len(runs) <= max(1, rollback_share * len(recent)):
                continue
            reason = f"{len(runs)} of its last {len(recent)} unattended calls were rolled back"
            if any(call.aftermath == "failure" for call in recent):
                reason += " or were in runs that failed"
        proposals.append(Withdrawal(rule, reason, len(calls), tuple(dict.fromkeys(runs))))
    return proposals
