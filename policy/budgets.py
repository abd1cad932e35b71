"""The arithmetic of budgets: whose terms apply, and whether a step fits."""

from typing import Any, Literal

from msgspec.structs import asdict, replace

from remit.schemas.budgets import AgentSpec, Budget, Spend
from remit.schemas.control import Applied

Meter = Literal["steps", "money", "tokens"]
METERS: tuple[Meter, ...] = ("steps", "money", "tokens")

# A `RunStarted` with no budget means this one, so changing it changes how old logs replay.
DEFAULT = Budget(repeats=25, refusals=25, depth=3, children=20)


def terms_of(applied: Applied | None, agent: str) -> list[AgentSpec]:
    """The agent's own terms, then those of every agent."""
    specs = applied.agents if applied else ()
    return [spec for name in (agent, None) for spec in specs if spec.agent == name]


def budget_of(applied: Applied | None, agent: str) -> Budget:
    budget = DEFAULT
    for spec in reversed(terms_of(applied, agent)):
        budget = overridden(budget, spec.budget)
    return budget


def overridden(budget: Budget, by: Budget | None) -> Budget:
    """For a human's terms, which may go either way."""
    return replace(budget, **_stated(by)) if by else budget


def tightened(budget: Budget, by: Budget | None) -> Budget:
    """For an agent's terms, which count only where they are stricter."""
    for name, asked in _stated(by).items():
        stricter, had = max if name == "confidence" else min, getattr(budget, name)
        budget = replace(budget, **{name: asked if had is None else stricter(had, asked)})
    return budget


def inherited(parent: Budget) -> Budget:
    """A child's spend counts against its parent's caps, so it needs no copy of those."""
    return replace(parent, steps=None, money=None, tokens=None, seconds=None)


def raised(budget: Budget, spent: Spend, more: Spend, more_seconds: int) -> Budget:
    """Counted from what was spent where that overran, so that the extension is all there."""
    caps: dict[str, int] = {
        meter: _bounded(max(cap, getattr(spent, meter)) + getattr(more, meter))
        for meter in METERS
        if (cap := getattr(budget, meter)) is not None
    }
    if budget.seconds is not None:
        caps["seconds"] = min(budget.seconds + more_seconds, 10**9)
    return replace(budget, **caps)


def overrun(budget: Budget, spent: Spend, wanted: Spend) -> Meter | None:
    for meter in METERS:
        cap = getattr(budget, meter)
        if cap is not None and getattr(spent, meter) + getattr(wanted, meter) > cap:
            return meter
    return None


def added(spent: Spend, steps: int, money: int, tokens: int) -> Spend:
    return Spend(
        steps=spent.steps + steps,
        money=_bounded(spent.money + money),
        tokens=_bounded(spent.tokens + tokens),
    )


def _bounded(amount: int) -> int:
    return max(0, min(amount, 2**53))


def _stated(budget: Budget | None) -> dict[str, Any]:
    return {k: v for k, v in asdict(budget).items() if v is not None} if budget else {}
