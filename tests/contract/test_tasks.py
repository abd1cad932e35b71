import asyncio

import pytest

import remit
from tests.bank import Bank, bank_app


async def test_a_cap_stops_every_run_until_a_human_extends_it(start):
    app = bank_app(bank := Bank())
    app.cap(remit.Budget(money=100))
    client = await start(app)

    async def work():
        async with client.task("ticket", agent="support", budget=remit.Budget(money=999)) as run:
            for number in range(3):
                await run.step(f"refund {number}").call("refund", order_id="A1", cents=40)
            return await run.complete("refunded")

    for _ in range(2):
        with pytest.raises(remit.Stopped, match="used 80 of its 100 in money") as stopped:
            await work()
        assert (stopped.value.cause, bank.amounts) == ("money", [40, 40])
    await client.human().extend("ticket", "ticket", agent="support", money=20)
    with pytest.raises(remit.RefusalError, match="not_stopped"):
        await client.human().extend("ticket", "ticket", agent="support", money=20)
    verdict = await work()
    assert (verdict.passed, verdict.verifier) == (True, "remit.built-in")
    assert bank.amounts == [40, 40, 40]


async def test_a_refund_that_was_never_made_fails_verification_and_commits_nothing(start):
    app = bank_app(bank := Bank())

    @app.verifier
    async def money_arrived(claim: remit.Claim) -> remit.Verdict:
        found = [bank.find(each.key) for each in claim.receipts if each.tool == "refund"]
        return remit.Verdict(bool(found), () if found else "No refund was made.", evidence=found)

    client = await start(app)
    async with client.task("ticket", agent="support") as run:
        await run.step("look").call("get_order", order_id="A1")
        verdict = await run.complete("refunded", state={"refunds": 1})
        assert verdict == remit.Verdict(False, ["No refund was made."], [], "money_arrived")

    async with client.task("ticket", agent="support") as run:
        assert (run.state, run.state_version) == (None, 0)
        await run.step("refund").call("refund", order_id="A1", cents=5)
        passed = remit.Verdict(True, [], ["paid 5"], "money_arrived")
        assert await run.complete("refunded", state={"refunds": 1}) == passed
        assert await run.complete("refunded", state={"refunds": 2}) == passed

    async with client.task("next", agent="support", session="ticket") as run:
        assert (run.state, run.state_version) == ({"refunds": 1}, 1)


async def test_an_approval_wakes_the_handler_that_an_assignment_began(start):
    app, runs = bank_app(bank := Bank()), asyncio.Queue()

    @app.handler(agent="support")
    async def refund_order(run: remit.Run) -> None:
        outcome = await run.step("refund").submit("refund", **run.input)
        if isinstance(outcome, remit.Done):
            outcome = await run.complete(outcome.result)
        runs.put_nowait(outcome)

    client = await start(app)
    await client.human().assign("ticket", agent="support", input={"order_id": "A2", "cents": 9_000})
    held = await runs.get()
    assert (held.roles, bank.paid) == (("supervisor",), [])
    await client.human().approve("ticket", held.key, held.binding)
    assert (await runs.get()).passed
    assert bank.amounts == [9_000]


async def test_of_two_runs_of_one_task_the_older_can_do_nothing_more(start):
    client = await start(bank_app(bank := Bank()))
    async with (
        client.task("ticket", agent="support") as older,
        older.child("part") as older_child,
        client.task("ticket", agent="support") as newer,
    ):
        for attempt in (
            lambda: older.step("refund").call("refund", order_id="A1", cents=1),
            lambda: older_child.step("refund").call("refund", order_id="A1", cents=2),
            lambda: older.record("reply", lambda: "late"),
            lambda: older.escalate("late"),
            lambda: older.complete("late", state="late"),
        ):
            with pytest.raises(remit.RefusalError, match="run_fenced"):
                await attempt()
        await newer.step("refund").call("refund", order_id="A1", cents=3)
    assert bank.amounts == [3]
