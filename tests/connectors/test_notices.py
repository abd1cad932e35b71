import asyncio
from contextlib import asynccontextmanager

import pytest
from aiohttp import web

import remit
import remit.testing
from remit.connectors import Secret, notify
from tests.bank import Bank, bank_app
from tests.cluster import eventually

HOURS = 3600


@asynccontextmanager
async def noticed(endpoint, bank, **options):
    notify(app := bank_app(bank, **options), endpoint.url, signing=Secret("WEBHOOK_SECRET"))
    async with remit.testing.runtime(app) as it, it.client.task("ticket", agent="support") as run:
        yield it, run


def kinds(endpoint):
    return sorted((each["type"], each["data"]["reminder"]) for each in endpoint.verified())


async def test_a_pending_operation_is_announced_and_recalled_until_it_is_answered(endpoint):
    async with noticed(endpoint, Bank()) as (it, run):
        held = await run.step("large").submit("refund", order_id="A2", cents=90_000)
        await it.advance(9 * HOURS)
        await it.client.human("lead").approve("ticket", held.key, held.binding)
        await it.advance(24 * HOURS)
    assert kinds(endpoint) == [("remit.pending", n) for n in range(3)]
    first = endpoint.verified()[0]["data"]
    assert first | {"at_ms": 0} == {
        "kind": "pending",
        "reminder": 0,
        "key": held.key,
        "session": "ticket",
        "agent": "support",
        "task": "ticket",
        "step": "large",
        "tool": "refund",
        "roles": ["supervisor"],
        "at_ms": 0,
    }


async def test_a_doubt_is_announced_then_escalated_then_recalled(endpoint):
    (bank := Bank()).faults.append(("after", TimeoutError()))
    async with noticed(endpoint, bank, probe=False) as (it, run):
        await run.step("refund").submit("refund", order_id="A1", cents=5)
        await it.advance(5 * HOURS)
    assert kinds(endpoint) == [
        ("remit.ambiguous", 0),
        ("remit.escalated", 0),
        ("remit.escalated", 1),
    ]


async def test_a_write_that_lands_after_it_was_given_up_is_announced_as_a_duplicate(endpoint):
    bank, released = Bank(), asyncio.Event()
    pay = bank.pay

    async def stall_once(*payment):
        bank.pay = pay
        await released.wait()
        return await pay(*payment)

    bank.pay = stall_once
    async with noticed(endpoint, bank, timeout=600) as (it, run):
        refund = asyncio.create_task(run.step("refund").call("refund", order_id="A1", cents=5))
        await eventually(lambda: bank.pay is pay)
        it._ahead_ms += 700_000  # `advance` would wait for the stalled attempt
        await refund
        released.set()
        await eventually(lambda: ("remit.duplicate", 0) in kinds(endpoint))
    assert bank.amounts == [5, 5]


@pytest.mark.parametrize(
    ("statuses", "sends"), [([503, 500], 3), ([404, 301, 400], 4), ([404, 410], 2)]
)
async def test_a_notice_is_resent_under_the_same_id_unless_it_is_gone(endpoint, statuses, sends):
    endpoint.answers.extend(web.Response(status=status) for status in statuses)
    async with noticed(endpoint, Bank()) as (it, run):
        await run.step("large").submit("refund", order_id="A2", cents=90_000)
        await it.advance(HOURS)
    assert kinds(endpoint) == [("remit.pending", 0)] * sends
    assert len({each.headers["webhook-id"] for each in endpoint.requests}) == 1


async def test_an_agent_cannot_send_a_notice(endpoint):
    async with noticed(endpoint, Bank()) as (_, run):
        with pytest.raises(remit.RefusalError, match="unknown_tool"):
            await run.step("forge").call("remit.notify", notice={"kind": "pending"})
    assert endpoint.requests == []
