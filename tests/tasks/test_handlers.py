import asyncio
from datetime import UTC, datetime

import pytest
from pydantic import SecretStr

import remit
from remit import Budget
from remit.outbox.handlers import Handlers
from remit.streams.client.connection import Client
from tests.tasks.support import TICKET, pay, ticket

MONDAY = datetime(2030, 1, 7, 8, tzinfo=UTC)
HOUR, DAY = 3_600, 86_400


@pytest.fixture
def runs(app):
    """The tasks that the handler was run for. It pays `run.input`, or else a large sum."""
    runs = []

    @app.handler
    async def refund_order(run):
        runs.append(run.task)
        await pay(run, "refund", run.input or 9_000, "A2")
        await run.complete(state=(run.state or 0) + 1)

    return runs


async def approve_all(runtime):
    for item in runtime.inbox():
        await runtime.client.human().approve(item.session, item.key, item.operation.binding)
    await runtime.advance()


async def test_a_schedule_makes_one_task_each_time_and_nothing_between(start, app, bank, runs):
    runtime = await start(app, now=MONDAY)
    await runtime.client.human().assign(
        "rent", agent="support", schedule="0 9 * * mon,wed", input=7
    )
    await runtime.advance(2 * HOUR)
    quiet = len(runtime.events("rent"))
    await runtime.restart()
    await runtime.advance(DAY)
    assert len(runtime.events("rent")) == quiet
    await runtime.advance(DAY)
    await runtime.client.human().unassign("rent", agent="support")
    await runtime.advance(30 * DAY)
    assert (runs, bank.amounts) == (["rent@2030-01-07T09:00Z", "rent@2030-01-09T09:00Z"], [7, 7])
    assert runtime.open(runtime.events("rent", "StateCommitted")[-1].state) == 2


async def test_a_schedule_waits_for_its_last_task(start, app, runs):
    runtime = await start(app, now=MONDAY)
    await runtime.client.human().assign("rent", agent="support", schedule="30 * * * *")
    await runtime.advance(3 * HOUR)
    assert (len(runs), len(runtime.inbox())) == (1, 1)
    assert "is not finished" in runtime.events("rent", "AssignmentDue")[-1].skipped


async def test_no_process_waits_for_an_approval_that_takes_days(start, app, bank, runs):
    runtime = await start(app, now=MONDAY)
    await runtime.client.human().assign("ticket", agent="support", at=MONDAY.replace(day=8))
    await runtime.advance(DAY - 60)
    assert runs == []
    await runtime.advance(3 * DAY)
    assert runs == ["ticket"] and all(task.done() for task in runtime._worker.tasks)
    await runtime.restart()
    await approve_all(runtime)
    assert (runs, bank.amounts) == (["ticket", "ticket"], [9_000])
    assert {each.proposer for each in runtime.events("ticket", "Proposed")} == {"agent:support"}


@pytest.mark.parametrize("is_approved_first", [False, True])
async def test_a_process_can_leave_its_task_to_the_handler(start, app, runs, is_approved_first):
    runtime = await start(app)
    async with ticket(runtime) as run:
        await run.step("refund").submit("refund", order_id="A2", cents=9_000)
        if is_approved_first:
            await approve_all(runtime)
        await run.suspend()
    await approve_all(runtime)
    assert (runs, len(runtime.events("ticket", "TaskCompleted"))) == (["ticket"], 1)


async def test_a_process_that_waits_is_not_fenced_by_the_handler(start, app, runs):
    runtime = await start(app)
    async with ticket(runtime) as run:
        await run.step("refund").submit("refund", order_id="A2", cents=9_000)
        await approve_all(runtime)
        assert await run.complete()
    assert runs == []


async def test_an_extension_wakes_the_handler(start, app, bank, runs):
    app.cap(Budget(money=1))
    runtime = await start(app)
    await runtime.client.human().assign("ticket", agent="support", input=5, budget=Budget(money=3))
    await runtime.advance(HOUR)
    assert (runs, bank.paid) == (["ticket"], [])
    await runtime.client.human().extend(**TICKET, money=2)
    await runtime.advance()
    assert (bank.amounts, len(runtime.events("ticket", "TaskCompleted"))) == ([5], 1)


async def test_a_handler_killed_with_its_worker_is_run_again(start, app, bank):
    paid = asyncio.Event()

    @app.handler
    async def dies_once(run):
        await pay(run, "refund")
        paid.set()
        if run.number == 1:
            await asyncio.Event().wait()
        await run.complete()

    runtime = await start(app)
    await runtime.client.human().assign("ticket", agent="support")
    await paid.wait()
    await runtime.restart()
    await runtime.advance(HOUR)
    assert (bank.amounts, len(runtime.events("ticket", "TaskCompleted"))) == ([1], 1)


async def raises(run):
    raise OSError("no model")


async def returns(run):
    pass


async def suspends(run):
    await run.suspend()


@pytest.mark.parametrize(
    ("handler", "error"),
    [(raises, "no model"), (returns, "is not complete"), (suspends, "is not complete")],
)
async def test_a_handler_that_gets_nowhere_gets_a_human(start, app, handler, error):
    app.handler(handler)
    runtime = await start(app)
    await runtime.client.human().assign("ticket", agent="support")
    await runtime.advance(HOUR)
    (item,) = runtime.inbox()
    assert (item.cause, len(runtime.events("ticket", "RunStarted"))) == ("handler", 3)
    assert error in runtime.open(item.stop.detail)


async def test_outside_development_a_handler_has_only_the_key_that_it_is_given(start, app, runs):
    runtime = await start(app)
    client = runtime.client
    key = await client.governor.issue("agent:support", tools=["get_order"])
    given = {"dev": False, "root_secret": None, "agent_keys": SecretStr(key.token)}
    workers = Client(
        client.link.bus, client.settings.model_copy(update=given), client.vault, client.link.clock
    )
    runtime._worker.task_orders.handlers = Handlers(workers)
    for agent in ("support", "sales"):
        await client.human().assign(agent, agent=agent, input=5)
    await runtime.advance(HOUR)
    errors = {item.session: runtime.open(item.stop.detail) for item in runtime.inbox()}
    assert "tool-not-granted" in errors["support"]
    assert "REMIT_AGENT_KEYS" in errors["sales"]


@pytest.mark.parametrize(
    "schedule", ["daily", "0 0 30 2 *", "* * * * * *", "R 9 * * *", "61 * * * *"]
)
async def test_a_bad_schedule_is_refused(start, app, runs, schedule):
    with pytest.raises(remit.RefusalError, match="five cron fields"):
        await (await start(app)).client.human().assign("a", agent="support", schedule=schedule)


async def test_an_assignment_takes_a_human_and_a_handler(start, app):
    client = (await start(app)).client
    with pytest.raises(remit.RefusalError, match="no_handler"):
        await client.human().assign("a", agent="support")
    agent = client.using(await client.governor.issue("agent:support"))
    with pytest.raises(remit.RefusalError, match="only_humans_supervise"):
        await agent.human().assign("a", agent="support")
