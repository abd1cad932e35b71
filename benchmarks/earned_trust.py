"""A scripted supervisor answers the real kernel. Rules mined halfway are adopted, and it goes on.

python -m benchmarks.earned_trust [--calls 600] [--seeds 3]
"""

import argparse
import asyncio
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

import remit
import remit.testing
from benchmarks.suggest import SUPERVISORS
from benchmarks.supervisor import HELD_WHEN, RULE, Supervisor, refund_requests
from remit.insight.history.feeds import MemoryFeed
from remit.insight.suggest.adopting import with_rule
from remit.insight.trust import Trust

POLICY = f"""@id("{RULE}")
permit (principal, action == Action::"refund", resource)
when {{ {HELD_WHEN[RULE]} }};
"""


class Order(BaseModel):
    cents: int
    items: int
    own_order: bool


@dataclass
class Trial:
    rules: int
    approvals: int
    """Those that the supervisor would have given in the second half."""
    spared: int
    wrongly_paid: int
    """Counted at the receiver."""


def refunds(policy: Path, orders: dict[str, dict], paid: list[str]) -> remit.App:
    app = remit.App("refunds", policy=policy)

    @app.external(timeout=30, settle=0)
    async def refund(order_id: str, reason: str) -> None:
        paid.append(order_id)

    @refund.facts
    async def order(order_id: str, reason: str) -> Order:
        return Order(**orders[order_id]["facts"])

    return app


async def trial(supervisor: Supervisor, calls: int, seed: int, folder: Path) -> Trial:
    orders = {it["args"]["order_id"]: it for it in refund_requests(calls, seed)}
    earlier, later = list(orders)[: calls // 2], list(orders)[calls // 2 :]
    policy, paid, asked = folder / "refunds.cedar", list[str](), set[str]()
    policy.write_text(text := POLICY)
    async with remit.testing.runtime(app := refunds(policy, orders, paid)) as runtime:
        client, human = runtime.client, runtime.client.human("supervisor")
        orgs = sorted({it["org"] for it in orders.values()})
        issue = client.governor.issue
        keys = {org: await issue("agent:support", org=org, acts_for=["*"]) for org in orgs}

        async def request(name: str) -> None:
            it = orders[name]
            async with client.using(keys[it["org"]]).task(name, on_behalf_of=it["user"]) as run:
                outcome = await run.step("refund").submit("refund", **it["args"])
            if isinstance(outcome, remit.Pending):
                asked.add(name)
                if supervisor.approves(it):
                    await human.approve(name, outcome.key, outcome.binding)
                else:
                    await human.reject(name, outcome.key, "too much")
            await runtime.advance()

        for name in earlier:
            await request(name)
        trust = Trust(client.settings, feed=MemoryFeed(client.link.bus), folder=folder)
        for rule in (rules := trust.suggest().suggestions):
            text = with_rule(text, rule)
        policy.write_text(text)
        await client.human("admin").apply(app)
        for name in later:
            await request(name)
    good = {name for name in orders if supervisor.approves(orders[name])}
    assert good <= set(paid), "an approved refund was not paid"
    due = good.intersection(later)
    return Trial(len(rules), len(due), len(due - asked), sum(name not in good for name in paid))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=600)
    parser.add_argument("--seeds", type=int, default=3)
    options, is_met = parser.parse_args(), True
    requests = options.calls - options.calls // 2
    print(f"{'Supervisor':26}Seed  Rules  Approvals spared    Requests spared  Wrongly paid")
    for name, supervisor in SUPERVISORS.items():
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as folder:
                it = asyncio.run(trial(supervisor, options.calls, seed, Path(folder)))
            spared = f"{it.spared} of {it.approvals}, {it.spared / it.approvals:.0%}"
            share = f"{it.spared / requests:.0%}"
            print(f"{name:26}{seed:4}  {it.rules:5}  {spared:20}{share:17}{it.wrongly_paid}")
            is_met &= 2 * it.spared >= requests and not it.wrongly_paid
    if not is_met:
        sys.exit("A trial spared under half of the requests, or paid what would be rejected.")


if __name__ == "__main__":
    main()
