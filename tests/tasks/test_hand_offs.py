import asyncio

import pytest

import remit
from remit.insight.provenance import why
from tests.api.support import begin, served
from tests.cluster import eventually
from tests.provenance.told import decisions_of, told
from tests.tasks.support import pay, stopped_by, ticket


@pytest.fixture
def app(app):
    """Billing refunds each amount of its input. Anything else it hands on, or gives up."""

    async def handle(run):
        if run.input == "impossible":
            await run.fail("There is no such order.")
        elif isinstance(run.input, dict):
            verdict = await run.hand_off("on", agent=run.input["to"], input=run.input["input"])
            await run.complete(verdict.summary)
        else:
            for number, cents in enumerate(run.input):
                await pay(run, f"refund {number}", cents, "A2")
            await run.complete(sum(run.input))

    app.handler(agent="billing", accepts=["support", "desk"])(handle)
    app.handler(agent="desk", accepts=["support", "desk"])(handle)
    return app


def bill(run, *amounts, **terms):
    return run.hand_off("bill", agent="billing", input=list(amounts), **terms)


async def test_another_agent_does_the_child_once_and_why_follows_it_back(app, bank, start):
    runtime = await start(app)
    for _ in range(2):
        async with ticket(runtime, origin=remit.Origin(cause="mail:77")) as run:
            verdict = await bill(run, 30, 12)
            assert (verdict.passed, verdict.summary, bank.amounts) == (True, 42, [30, 12])
            with pytest.raises(remit.RefusalError, match="key_conflict"):
                await bill(run, 31)
    assert run.spent == remit.Spend(steps=2, money=42)
    assert told(why(decisions_of(runtime), bank.paid[0][0], runtime.client.vault)) >= {
        ("refund", "proposed by", "agent:billing", "observed"),
        ("run 1 of ticket/bill", "handed off by", "agent:support", "observed"),
        ("agent:support", "in", "run 1 of ticket", "observed"),
        ("run 1 of ticket", "came from", "mail:77", "asserted"),
    }


async def test_only_an_agent_that_the_handler_accepts_may_hand_it_a_task(app, start):
    async with (await start(app)).client.task("ticket", agent="sales") as run:
        with pytest.raises(remit.RefusalError, match="billing takes no task from sales"):
            await bill(run, 1)
        with pytest.raises(remit.RefusalError, match="nothing would run the tasks of biling"):
            await run.hand_off("bill", agent="biling")


@pytest.mark.parametrize("narrow", ["support", "desk", "billing"])
async def test_a_call_must_be_within_the_grant_of_every_agent_above_it(app, bank, start, narrow):
    runtime = await start(app)
    await runtime.client.governor.issue(f"agent:{narrow}", tools=["get_*"], sessions=["*"])
    async with ticket(runtime) as run:
        job = {"to": "billing", "input": [5]}
        handing = asyncio.create_task(run.hand_off("desk", agent="desk", input=job))
        denied, *_ = await eventually(lambda: runtime.events("ticket", "Denied"))
        handing.cancel()
    assert runtime.open(denied.reason) == f"agent:{narrow} has no grant for the tool."
    assert (bank.paid, runtime.events("ticket", "FactsOrdered")) == ([], [])


async def test_handing_a_task_on_does_not_get_a_users_name_verified(app, start):
    runtime = await start(app)
    await runtime.client.governor.issue("agent:billing", acts_for=["*"], sessions=["*"])
    async with ticket(runtime, on_behalf_of="mia") as run:
        await bill(run, 5)
    (proposed,) = runtime.events("ticket", "Proposed")
    assert (proposed.on_behalf_of, runtime.events("ticket", "UserChecked")) == ("human:mia", [])


async def test_halting_the_giver_holds_the_childs_calls(app, bank, start):
    runtime = await start(app)
    async with ticket(runtime) as run:
        await runtime.client.human().halt(agent="support")
        handing = asyncio.create_task(bill(run, 5))
        await eventually(lambda: [it for it in runtime.events("ticket", "Dispatched") if it.halted])
        assert bank.paid == []
        await runtime.client.human().resume(agent="support")
        assert await handing


@pytest.mark.parametrize("budget", [remit.Budget(money=40), remit.Budget(steps=1)])
async def test_it_spends_the_parents_budget_and_goes_on_after_an_extension(
    app, bank, start, budget
):
    runtime, job = await start(app), {"to": "billing", "input": [30, 12]}
    with stopped_by("money" if budget.money else "steps"):
        async with ticket(runtime, budget=budget) as run:
            await run.hand_off("desk", agent="desk", input=job)
    await runtime.advance(600)
    assert (bank.amounts, [it.stop.task for it in runtime.inbox()]) == ([30], ["ticket"])
    await runtime.client.human().extend("ticket", "ticket", agent="support", money=2, steps=1)
    async with ticket(runtime) as run:
        assert (await run.hand_off("desk", agent="desk", input=job)).summary == 42
    assert runtime.events("ticket", "HandlerFailed") == []


async def test_hand_offs_count_towards_depth_and_fan_out(app, start):
    runtime = await start(app)
    async with ticket(runtime, budget=remit.Budget(children=1, depth=1)) as run:
        job = {"to": "billing", "input": []}
        handing = asyncio.create_task(run.hand_off("desk", agent="desk", input=job))
        failed, *_ = await eventually(lambda: runtime.events("ticket", "HandlerFailed"))
        assert "nested_too_deep" in runtime.open(failed.error)
        with pytest.raises(remit.RefusalError, match="too_many_children"):
            await bill(run)
        with pytest.raises(remit.RefusalError, match="children_open: ticket/desk"):
            await run.complete()
        await runtime.client.human().cancel("ticket", "ticket/desk", agent="desk")
        assert (await handing).reasons == ("It was cancelled.",)


async def test_a_child_that_fails_gives_its_reason_and_the_parent_goes_on(app, start):
    async with ticket(await start(app)) as run:
        verdict = await run.hand_off("bill", agent="billing", input="impossible")
        assert (verdict.passed, verdict.reasons) == (False, ("There is no such order.",))
        assert await run.complete()


async def test_handlers_wait_for_a_human_with_no_process_through_a_restart(app, bank, start):
    runtime = await start(app)
    job = {"to": "billing", "input": [9000]}
    await runtime.client.human().assign("ticket", agent="desk", input=job, subject="mia")
    await runtime.advance(600)
    await runtime.restart()
    (item,) = runtime.inbox()
    await runtime.client.human().approve("ticket", item.key, item.operation.binding)
    await runtime.advance(1)
    done = [
        (it.agent, runtime.open(it.summary)) for it in runtime.events("ticket", "TaskCompleted")
    ]
    assert (done, bank.amounts) == ([("billing", 9000), ("desk", 9000)], [9000])
    assert runtime.events("ticket", "HandlerFailed") == []


async def test_cancelling_a_saga_ends_its_hand_offs_and_undoes_their_writes(app, bank, start):
    undone = []

    @app.tools["refund"].undo
    async def charge_again(order_id: str, cents: int) -> None:
        undone.append(cents)

    runtime = await start(app)
    with stopped_by("cancelled"):
        async with ticket(runtime) as run:
            await run.undo_on_failure()
            await pay(run, "own", 7)
            handing = asyncio.create_task(bill(run, 30, 9000))
            await eventually(runtime.inbox)
            await runtime.client.human("lead").cancel("ticket", "ticket", agent="support")
            if not await handing:
                await run.complete()
    await runtime.advance(1)
    assert (bank.amounts, undone, runtime.inbox()) == ([7, 30], [30, 7], [])
    graph = why(decisions_of(runtime), bank.paid[1][0], runtime.client.vault)
    assert ("refund.undo", "because", "human:lead cancelled task ticket", "observed") in told(graph)


async def test_over_http(app, bank):
    async with served(app) as api:
        agent = await api.as_("agent:support")
        run = await begin(agent)
        answer = await agent.put(f"{run}/hand-offs/bill", json={"agent": "billing", "input": [5]})
    assert (answer.json()["summary"], answer.json()["verified"], bank.amounts) == (5, False, [5])
