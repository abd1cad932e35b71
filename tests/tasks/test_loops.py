from contextlib import suppress

import pytest

import remit
from remit import Budget
from tests.bank import Order
from tests.tasks.support import TICKET, look, pay, stopped_by, ticket


@pytest.mark.parametrize("cycle", [["A1"], ["A1", "A2"], ["A1", "A2", "B1"]])
async def test_a_cycle_that_learns_nothing_is_stopped_as_it_begins_once_too_often(
    start, app, cycle
):
    runtime = await start(app)
    for _ in range(2):  # the second run replays them all, which is no loop
        async with ticket(runtime, budget=Budget(repeats=3)) as run:
            for number, order_id in enumerate(cycle * 3):
                await look(run, f"look {number}", order_id)
    async with ticket(runtime) as run:
        with stopped_by("loop", "3 times without progress"):
            await look(run, "again", cycle[0])
        await runtime.client.human().extend(**TICKET)
        await look(run, "again", cycle[0])


@pytest.mark.parametrize(("budget", "changes_every"), [(Budget(repeats=3), 2), (None, 20)])
async def test_polling_something_that_changes_is_progress(start, app, bank, budget, changes_every):
    async with ticket(await start(app), budget=budget) as run:
        for number in range(60):
            bank.orders["A1"] = Order(owner="c1", cents=number // changes_every)
            assert (await look(run, f"poll {number}"))["cents"] == number // changes_every


@pytest.mark.parametrize(("repeats", "paid"), [(None, 25), (50, 40), (3, 3)])
async def test_the_same_write_is_a_loop_unless_the_app_allows_more(start, app, bank, repeats, paid):
    app.cap(Budget(repeats=repeats))
    async with ticket(await start(app)) as run:
        with suppress(remit.Stopped):
            for number in range(40):
                await pay(run, f"refund {number}")
    assert len(bank.paid) == paid


@pytest.mark.parametrize("step", ["try {}", "the same step"])
async def test_insisting_on_a_denied_call_is_stopped_by_default(start, app, step):
    async with ticket(await start(app)) as run:
        await run.step("who").call("identify", customer="c1")
        with stopped_by("loop", "refused 25 times"):
            for number in range(30):
                await look(run, f"in between {number}", "A1" if number % 5 else "A2")
                with pytest.raises(remit.Denied):
                    await pay(run, step.format(number), order_id="B1")


async def test_hearing_an_old_denial_on_each_resume_is_no_loop(start, app):
    runtime = await start(app)
    for _ in range(5):
        async with ticket(runtime, budget=Budget(refusals=2)) as run:
            await run.step("who").call("identify", customer="c1")
            with pytest.raises(remit.Denied):
                await pay(run, "theirs", order_id="B1")


async def test_insisting_on_a_call_that_is_not_even_valid_is_stopped(start, app):
    async with ticket(await start(app)) as run:
        for number in range(25):
            with pytest.raises(remit.RefusalError, match="invalid_arguments"):
                await pay(run, f"try {number}", cents="lots")
        with stopped_by("loop"):
            await pay(run, "once more", cents="lots")
