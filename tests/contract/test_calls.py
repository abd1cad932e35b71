import pytest

import remit
from tests.bank import Bank, Order, bank_app


async def test_a_task_run_twice_pays_once(start):
    client = await start(app := bank_app(bank := Bank()))
    for _ in range(2):
        async with client.task("ticket", agent="support") as run:
            order = await run.step("look-up").call(app.tools["get_order"], order_id="A1")
            assert order == Order(owner="c1", cents=4_000)
            paid = await run.step("refund").call("refund", order_id="A1", cents=order.cents)
            assert paid == "paid 4000"
            await run.complete("refunded")
    assert bank.amounts == [4_000]


async def test_policy_denies_holds_and_obeys_a_human(start):
    client = await start(bank_app(bank := Bank()))
    async with client.task("ticket", agent="support") as run:
        await run.step("who").call("identify", customer="c1")
        with pytest.raises(remit.Denied, match="own-orders-only: The order is another"):
            await run.step("theirs").call("refund", order_id="B1", cents=100)

        held = await run.step("large").submit("refund", order_id="A2", cents=90_000)
        assert (held.rule, held.roles, bank.paid) == ("large-refund", ("supervisor",), [])
        edit = {"order_id": "A2", "cents": 9_000}
        await client.human("lead").approve("ticket", held.key, held.binding, args=edit)
        await run.step("large").call("refund", order_id="A2", cents=90_000)
        again = await run.step("large").submit("refund", order_id="A2", cents=90_000)
    assert again == remit.Done("paid 9000", held.key, edited=edit, skipped=True)
    assert bank.amounts == [9_000]


async def test_a_write_whose_reply_is_lost_is_found_and_not_sent_again(start):
    client = await start(bank_app(bank := Bank()))
    bank.faults.extend([remit.Retry("busy"), ("after", ConnectionResetError())])
    async with client.task("ticket", agent="support") as run:
        assert await run.step("refund").call("refund", order_id="A1", cents=5) == "paid 5"
    assert bank.amounts == [5]


async def test_with_no_probe_a_doubt_waits_for_a_human(start):
    client = await start(bank_app(bank := Bank(), probe=False))
    bank.faults.append(("after", TimeoutError()))
    async with client.task("ticket", agent="support") as run:
        with pytest.raises(remit.Ambiguous, match="has no probe") as doubt:
            await run.step("refund").call("refund", order_id="A1", cents=5)
        await client.human().resolve("ticket", doubt.value.key, 1, happened=True, result="seen")
        assert await run.step("refund").call("refund", order_id="A1", cents=5) == "seen"
    assert bank.amounts == [5]


async def test_sessions_share_a_limit(start):
    limit = remit.Limit("daily", 100, sum="cents", per="ever")
    client = await start(bank_app(bank := Bank(), limits=[limit]))
    outcomes = []
    for number in range(3):
        async with client.task(f"ticket-{number}", agent="support") as run:
            outcomes.append(await run.step("refund").submit("refund", order_id="A1", cents=40))
    assert [type(each) for each in outcomes] == [remit.Done, remit.Done, remit.Denied]
    assert bank.amounts == [40, 40]


async def test_a_halt_holds_writes_until_it_is_lifted(start):
    client = await start(bank_app(bank := Bank()))
    await client.human().halt(tool="refund")
    async with client.task("ticket", agent="support") as run:
        waiting = await run.step("refund").submit("refund", order_id="A1", cents=5)
        assert (waiting.reason, bank.paid) == ("It is halted.", [])
        await client.human().resume(tool="refund")
        await run.step("refund").call("refund", order_id="A1", cents=5)
    assert bank.amounts == [5]


async def test_a_later_run_gets_the_recorded_value_and_fences_the_earlier(start):
    client = await start(bank_app(Bank()))
    async with client.task("ticket", agent="support") as first:
        assert await first.record("reply", lambda: "one") == "one"
        async with client.task("ticket", agent="support") as second:
            assert await second.record("reply", lambda: "two") == "one"
        with pytest.raises(remit.RefusalError, match="run_fenced"):
            await first.step("late").call("get_order", order_id="A1")
