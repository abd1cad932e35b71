import asyncio

import pytest

import remit
from remit import Budget, Verdict
from tests.tasks.support import TICKET, look, pay, stopped_by, ticket


async def test_with_no_verifier_the_verdict_says_so(start, app):
    async with ticket(await start(app)) as run:
        held = run.step("large")
        await held.submit("refund", order_id="A2", cents=9_000)
        with pytest.raises(remit.RefusalError, match="operations_open"):
            await run.complete()
        await held.withdraw()
        verdict = await run.complete()
    assert (verdict.passed, verdict.verifier) == (True, "remit.built-in")
    assert verdict.evidence.startswith("No verifier is registered.")


async def test_a_verifier_sees_every_receipt_of_its_own_task_in_order(start, app):
    @app.verifier
    async def lenient(claim):
        return Verdict(True)

    @app.verifier(agent="support")
    async def lists(claim):
        return Verdict(True, evidence=[(each.step, each.args["cents"]) for each in claim.receipts])

    runtime = await start(app)
    async with runtime.client.task("other", agent="support", session="ticket") as run:
        await pay(run, "not this task's")
    async with ticket(runtime) as run:
        with pytest.raises(remit.Failed):
            await look(run, "no receipt", "Z9")
        for number in range(230):
            await pay(run, f"refund {number}", number)
        assert (await run.complete()).evidence == [[f"refund {n}", n] for n in range(230)]


async def test_a_claim_outlives_its_process_and_its_worker_and_commits_once(start, app):
    began, may_finish = asyncio.Event(), asyncio.Event()

    @app.verifier
    async def slow(claim):
        began.set()
        await may_finish.wait()
        return Verdict(True)

    runtime = await start(app)
    async with ticket(runtime) as run:
        claiming = asyncio.create_task(run.complete("done", state="first"))
        await began.wait()
        claiming.cancel()
    await runtime.restart()
    async with ticket(runtime) as run:
        with pytest.raises(remit.RefusalError, match="awaiting_verdict"):
            await pay(run, "behind the verifier's back")
        asyncio.get_running_loop().call_soon(may_finish.set)
        assert await run.complete("done", state="second")
    (commit,) = runtime.events("ticket", "StateCommitted")
    assert (commit.version, runtime.open(commit.state)) == (1, "first")


async def test_one_task_cannot_overwrite_state_that_it_never_read(start, app):
    runtime = await start(app)
    async with ticket(runtime) as run:
        async with runtime.client.task("other", agent="support", session="ticket") as other:
            await other.complete(state=["other"])
        assert "Start a new run" in (await run.complete(state=["ticket"])).reasons[0]
    async with ticket(runtime) as run:
        await run.complete(state=[*run.state, "ticket"])
    async with ticket(runtime) as run:
        assert (run.state, run.state_version) == (["other", "ticket"], 2)


async def raises(claim):
    raise ConnectionError("the shop is down")


async def hangs(claim):
    await asyncio.Event().wait()


async def says_true(claim):
    return True


@pytest.mark.parametrize(
    ("verifier", "error"),
    [(raises, "the shop is down"), (hangs, "TimeoutError"), (says_true, "not a remit.Verdict")],
)
async def test_a_broken_verifier_passes_nothing_and_gets_a_human(start, app, verifier, error):
    app.verifier(timeout=0.01)(verifier)
    runtime = await start(app)
    async with ticket(runtime) as run:
        with stopped_by("verifier", "broke 3 times"):
            await run.complete(state=1)
    assert error in runtime.open(runtime.inbox()[0].stop.detail)
    assert runtime.events("ticket", "StateCommitted") == []


async def test_claiming_again_and_again_is_a_loop(start, app):
    @app.verifier
    async def never(claim):
        return Verdict(False, "no")

    runtime = await start(app)
    async with ticket(runtime, budget=Budget(refusals=2)) as run:
        assert [(await run.complete(n)).reasons for n in range(2)] == [("no",), ("no",)]
        with stopped_by("loop"):
            await run.complete("really")
        await runtime.client.human().extend(**TICKET)
        assert not await run.complete("really")
