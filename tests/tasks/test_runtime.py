"""`remit.testing` itself."""

import asyncio

import pytest

import remit
from tests.bank import Bank, bank_app
from tests.tasks.support import pay, ticket


class Silent(Bank):
    async def pay(self, reference, order_id, cents):
        await super().pay(reference, order_id, cents)
        self.called.set()
        await asyncio.Event().wait()


@pytest.mark.parametrize("is_killed", [False, True])
async def test_a_tool_that_hangs_does_not_hang_the_clock(start, is_killed):
    bank = Silent()
    bank.called = asyncio.Event()
    runtime = await start(bank_app(bank, probe=False, timeout=3_600))
    async with ticket(runtime) as run:
        paying = asyncio.create_task(pay(run, "refund", 5))
        await bank.called.wait()
        if is_killed:
            await runtime.restart()
        await runtime.advance(4_000, patience=0.05)
        with pytest.raises(remit.Ambiguous):
            await paying
    assert ([item.kind for item in runtime.inbox()], bank.amounts) == (["ambiguous"], [5])


async def test_a_restart_with_another_app_deploys_it(start, app, bank):
    runtime, stricter = await start(app), bank_app(bank)
    stricter.cap(remit.Budget(steps=1))
    await runtime.restart(stricter)
    async with ticket(runtime) as run:
        assert run.budget.steps == 1


async def test_the_clock_does_not_go_back(start, app):
    with pytest.raises(remit.RemitError, match="only moves forward"):
        await (await start(app)).advance(-1)
