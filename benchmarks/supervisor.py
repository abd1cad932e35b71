"""A scripted supervisor with hidden thresholds, and a stream of refunds to put before it."""

import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from remit.insight.suggest import Ruling

RULE = "supervised-refunds"
HELD_WHEN = {RULE: 'context.facts.own_order && context.approvals.contains("supervisor")'}


@dataclass(frozen=True)
class Supervisor:
    """Approves up to a limit. A user's own limit goes before the organisation's."""

    limit_cents: int
    org_limits_cents: Mapping[str, int] = field(default_factory=dict)
    user_limits_cents: Mapping[str, int] = field(default_factory=dict)

    def approves(self, context: Mapping[str, Any]) -> bool:
        limit_cents = self.org_limits_cents.get(context.get("org", ""), self.limit_cents)
        limit_cents = self.user_limits_cents.get(context.get("user", ""), limit_cents)
        return bool(context["facts"]["cents"] <= limit_cents)


def refund_requests(count: int, seed: int) -> Iterator[dict[str, Any]]:
    """Cedar contexts from three organisations of four users. Only the amount matters."""
    chance = random.Random(seed)
    for number in range(count):
        org = chance.choice(["acme", "globex", "initech"])
        cents = round(chance.lognormvariate(10.1, 0.8))
        yield {
            "args": {
                "order_id": f"A{number}",
                "reason": chance.choice(["late", "broken", "other"]),
            },
            "facts": {"cents": cents, "items": chance.randint(1, 6), "own_order": True},
            "session": {"customer": f"c{chance.randrange(10_000)}"},
            "approvals": [],
            "org": org,
            "user": f"{org}-{chance.randint(1, 4)}",
        }


def supervised_history(supervisor: Supervisor, count: int, seed: int) -> list[Ruling]:
    return [
        Ruling(
            run=f"run-{number}",
            time_ms=number * 3_600_000,
            tool="refund",
            agent="support",
            rule=RULE,
            context=context,
            verdict="approved" if supervisor.approves(context) else "rejected",
            org=context["org"],
            user=context["user"],
            roles=("supervisor",),
        )
        for number, context in enumerate(refund_requests(count, seed))
    ]
