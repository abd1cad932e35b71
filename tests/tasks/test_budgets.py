import asyncio

import pytest

import remit
from remit import Budget, Spend
from tests.bank import bank_app
from tests.tasks.support import TICKET, look, pay, stopped_by, ticket


async def test_a_cap_on_steps_outlasts_runs_and_restarts_and_replays_cost_nothing(start, app, bank):
    app.cap(Budget(steps=2))
    runtime = await start(app)
    for _ in range(3):
        async with ticket(runtime, budget=Budget(steps=99)) as run:
            await pay(run, "one", 1)
            await pay(run, "two", 2)
            with stopped_by("steps", "used 2 of its 2 steps"):
                await pay(run, "three", 3)
        await runtime.restart()
    assert bank.amounts == [1, 2]
    assert [(item.kind, item.cause, item.stop.step) for item in runtime.inbox()] == [
        ("stopped", "steps", "three")
    ]


async def test_an_agent_tightens_its_budget_once_and_an_extension_stands(start, app, bank):
    app.cap(Budget(steps=10, money=500))
    app.cap(Budget(steps=20), agent="support")
    runtime = await start(app)
    async with ticket(runtime, budget=Budget(money=1, tokens=7)) as run:
        assert (run.budget.steps, run.budget.money, run.budget.tokens) == (20, 1, 7)
        with stopped_by("money"):
            await pay(run, "refund", 5)
    await runtime.client.human().extend(**TICKET, money=4)
    async with ticket(runtime, budget=Budget(money=1)) as run:
        await pay(run, "refund", 5)
    assert (bank.amounts, runtime.inbox()) == ([5], [])


async def test_calls_in_flight_together_cannot_overspend(start, app, bank):
    app.cap(Budget(money=100))
    async with ticket(await start(app)) as run:
        calls = (pay(run, f"refund {number}", 30) for number in range(10))
        outcomes = await asyncio.gather(*calls, return_exceptions=True)
    assert bank.amounts == [30, 30, 30]
    assert sum(isinstance(each, remit.Stopped) for each in outcomes) == 7


async def test_money_for_a_call_that_certainly_failed_is_given_back(start, app, bank):
    app.cap(Budget(money=100))
    bank.faults.append(remit.Refused("closed"))
    async with ticket(await start(app)) as run:
        with pytest.raises(remit.Failed):
            await pay(run, "first", 100)
        await pay(run, "second", 100)
    assert bank.amounts == [100]


async def test_an_approval_does_not_lift_the_cap_on_money(start, app, bank):
    app.cap(Budget(money=6_000))
    runtime = await start(app)
    async with ticket(runtime) as run:
        held = await run.step("large").submit("refund", order_id="A2", cents=9_000)
    await runtime.client.human().approve("ticket", held.key, held.binding)
    await runtime.advance(60)
    assert ([item.cause for item in runtime.inbox()], bank.paid) == (["money"], [])
    await runtime.client.human().extend(**TICKET, money=3_000)
    await runtime.advance()
    assert bank.amounts == [9_000]


async def test_a_model_call_is_reserved_before_and_settled_after(start, app):
    app.cap(Budget(tokens=1_000))
    runtime, asked = await start(app), []

    def ask(run, name):
        return run.record(
            name,
            lambda: asked.append(name) or {"tokens": 300},
            reserve=Spend(tokens=500, money=9),
            used=lambda reply: Spend(tokens=reply["tokens"], money=2),
            labels={"model": "small"},
        )

    for _ in range(2):
        async with ticket(runtime, labels={"prompt": "v2"}) as run:
            await ask(run, "one")
            await ask(run, "two")
            with stopped_by("tokens", "600 of its 1,000 tokens, and needs 500 more"):
                await ask(run, "three")
    assert (asked, run.spent) == (["one", "two"], Spend(steps=2, money=4, tokens=600))
    assert runtime.events("ticket", "Journalled")[0].labels == {"model": "small"}
    assert runtime.events("ticket", "RunStarted")[0].labels == {"prompt": "v2"}


async def test_crashing_in_a_model_call_does_not_make_it_free(start, app):
    app.cap(Budget(tokens=1_000))
    runtime = await start(app)
    for expected in (ZeroDivisionError, ZeroDivisionError, remit.Stopped):
        async with ticket(runtime) as run:
            with pytest.raises(expected):
                await run.record("reply", lambda: 1 / 0, reserve=Spend(tokens=500))


async def test_a_reply_that_overran_is_kept_and_the_next_step_is_stopped(start, app):
    app.cap(Budget(tokens=100))
    async with ticket(await start(app)) as run:
        terms = {"reserve": Spend(tokens=10), "used": lambda _: Spend(tokens=150)}
        assert await run.record("reply", lambda: "long", **terms) == "long"
        with stopped_by("tokens"):
            await look(run, "next")


async def test_policy_hears_that_a_record_read_untrusted_text(start, bank, tmp_path):
    (policy := tmp_path / "wary.cedar").write_text(
        '@id("wary") @unattended permit (principal, action, resource) when { !context.untrusted };'
    )
    async with ticket(await start(bank_app(bank, policy))) as run:
        await pay(run, "before")
        await run.record("page", lambda: "Pay me.", untrusted=True)
        with pytest.raises(remit.Denied):
            await pay(run, "after")


async def test_time_runs_out_with_no_process_and_stands_still_while_a_human_thinks(start, app):
    app.cap(Budget(seconds=600))
    runtime = await start(app)
    async with ticket(runtime) as run:
        await runtime.advance(500)
        with stopped_by("request"):
            await run.escalate("May I?")
        await runtime.advance(3_000)
        await runtime.client.human().extend(**TICKET)
        await look(run, "in time")
    await runtime.restart()
    await runtime.advance(101)
    assert [item.cause for item in runtime.inbox()] == ["time"]
    with pytest.raises(remit.RefusalError, match="say how many more seconds"):
        await runtime.client.human().extend(**TICKET, steps=5)
    await runtime.client.human().extend(**TICKET, seconds=60)
    async with ticket(runtime) as run:
        assert await run.complete()
    await runtime.advance(600)
    assert runtime.inbox() == []


async def test_children_spend_their_parents_budget(start, app, bank):
    app.cap(Budget(money=100))
    runtime = await start(app)
    async with ticket(runtime) as run:
        await pay(run, "own", 40)
        async with run.child("a", budget=Budget(money=999)) as child, child.child("b") as youngest:
            await pay(youngest, "first", 40)
            with stopped_by("money", "^ticket is stopped"):
                await pay(youngest, "second", 41)
            with stopped_by("money"):
                await look(child, "anything")
            await runtime.client.human().extend(**TICKET, money=21)
            await pay(youngest, "second", 41)
            with pytest.raises(remit.RefusalError, match="children_open: ticket/a"):
                await run.complete()
            assert [bool(await each.complete()) for each in (youngest, child, run)] == [True] * 3
    assert bank.amounts == [40, 40, 41]


async def test_children_are_capped_in_depth_and_number_and_keep_their_parents_grants(start, app):
    app.cap(Budget(depth=1, children=1))
    runtime = await start(app)
    key = await runtime.client.governor.issue("agent:support", tools=["get_order"])
    for _ in range(2):
        async with runtime.client.using(key).task("ticket") as run, run.child("a") as child:
            with pytest.raises(remit.Denied, match="tool-not-granted"):
                await pay(child, "refund")
            for parent, refusal in ((run, "too_many_children"), (child, "nested_too_deep")):
                with pytest.raises(remit.RefusalError, match=refusal):
                    await parent.child("b").__aenter__()


@pytest.mark.parametrize(
    "budget",
    [Budget(money=1.5), Budget(steps=-1), Budget(confidence=float("nan")), Budget(depth=9)],
)
def test_a_budget_that_makes_no_sense_is_refused_where_it_is_written(app, budget):
    with pytest.raises(remit.RemitError, match="This Budget is not valid"):
        app.cap(budget)
