"""The bank, governed in memory, with an index that follows it."""

from contextlib import asynccontextmanager
from dataclasses import dataclass

import remit
import remit.testing
from remit.insight.history.feeds import MemoryFeed
from remit.insight.trust import Trust
from tests.bank import POLICY, Bank, bank_app

BANK_POLICY = POLICY.read_text()


@dataclass
class Governed:
    bank: Bank
    runtime: remit.testing.Runtime
    client: remit.Client
    trust: Trust

    async def refund(self, session, cents, answer=None, order="A2", agent="support", **task):
        """Propose a refund. `answer` is what a supervisor says, if one is asked."""
        async with self.client.task(session, agent=agent, **task) as run:
            outcome = await run.step(f"refund {cents}").submit(
                "refund", order_id=order, cents=cents
            )
        if isinstance(outcome, remit.Pending) and answer == "approve":
            await self.client.human("sam").approve(session, outcome.key, outcome.binding)
        elif isinstance(outcome, remit.Pending) and answer == "reject":
            await self.client.human("sam").reject(session, outcome.key, "too much")
        await self.runtime.advance()
        return outcome


@asynccontextmanager
async def governed(folder, policy=BANK_POLICY, *, verifier=None, **options):
    bank, file = Bank(), folder / "bank.cedar"
    file.write_text(policy)
    app = bank_app(bank, file, **options)
    if verifier:
        app.verifier(verifier)
    async with remit.testing.runtime(app) as runtime:
        client = runtime.client
        trust = Trust(client.settings, fresh_s=0, feed=MemoryFeed(client.link.bus), folder=folder)
        yield Governed(bank, runtime, client, trust)
