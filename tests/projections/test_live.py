import asyncio

import pytest

from remit.projections.engine.rebuild import rebuild
from remit.projections.queries.views import ViewBehind
from tests.bank import Bank, bank_app
from tests.cluster import running
from tests.projections.support import ROLES, digests, flush


async def refund(client, ticket, order_id, cents):
    async with client.task(ticket, agent="support") as run:
        await run.step("identify").call("identify", customer="c1")
        return await run.step("refund").submit("refund", order_id=order_id, cents=cents)


async def test_views_follow_real_work_and_heal_after_a_flush(settings, views):
    async with running(bank_app(Bank()), settings, ROLES) as client:
        await refund(client, "ticket-1", "A1", 4_000)
        held = await refund(client, "ticket-2", "A2", 90_000)
        await views.catch_up()

        (item,) = (await views.inbox()).items
        card = await views.plain(item.operation)
        assert (item.kind, item.key, item.session) == ("pending", held.key, "ticket-2")
        assert card["args"] == {"order_id": "A2", "cents": 90_000}
        assert card["facts"] == {"owner": "c1", "cents": 90_000}
        assert await views.operation(held.key[:8].upper()) == item.operation
        listed = (await views.sessions(agent="support")).items
        assert [(s.name, s.status) for s in listed] == [
            ("ticket-2", "waiting"),
            ("ticket-1", "active"),
        ]
        steps = (await views.operations("ticket-1")).items
        assert [op.name for op in steps] == ["identify", "refund"]
        decisions = await views.decisions("ticket-2")
        assert [d.decision.sequence for d in decisions] == [*range(1, listed[0].sequence + 1)]

        flush(settings)
        with pytest.raises(ViewBehind, match="inbox is behind"):
            await views.inbox()
        await views.catch_up()
        assert (await views.inbox()).items == [item]

    await asyncio.to_thread(rebuild, settings, views=["inbox"])
    assert (await digests(views))["inbox"] == (await digests(views, "previous"))["inbox"]
