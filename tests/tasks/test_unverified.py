import remit
from remit.insight.provenance import why
from remit.projections.phrases import Narrator, entry
from remit.projections.sessions import Sessions
from tests.bank import bank_app
from tests.provenance.told import decisions_of, told
from tests.tasks.support import stopped_by, ticket


async def test_a_claim_that_no_verifier_checked_is_called_unverified(app, start):
    runtime = await start(app)
    async with ticket(runtime) as run:
        await (step := run.step("refund")).call("refund", order_id="A1", cents=1)
        verdict = await run.complete()
    assert (verdict.passed, verdict.verified) == (True, False)
    decisions, vault = decisions_of(runtime), runtime.client.vault
    (line,) = (it for it in Narrator().lines(entry(decisions[-1], vault)) if it.verb == "verdict")
    assert line.text.startswith("unverified")
    assert ("refund", "its task is", "unverified", "observed") in told(
        why(decisions, step.key, vault)
    )
    assert runtime._folded(Sessions())["ticket"].unverified == 1


async def test_an_app_that_requires_a_verifier_commits_nothing_until_it_has_one(app, bank, start):
    app.require_verifier()
    runtime = await start(app)
    with stopped_by("verifier", "requires a verifier, and has none for support"):
        async with ticket(runtime) as run:
            await run.complete(state=1)
    assert (runtime.events("ticket", "StateCommitted"), len(runtime.inbox())) == ([], 1)

    mended = bank_app(bank)
    mended.require_verifier()

    @mended.verifier
    async def checked(claim):
        return remit.Verdict(True)

    await runtime.restart(mended)
    await runtime.client.human().extend("ticket", "ticket", agent="support")
    async with ticket(runtime) as run:
        assert (await run.complete(state=1)).verified
    assert runtime._folded(Sessions())["ticket"].unverified == 0


async def test_a_verifier_can_be_required_of_one_agent(app, start):
    app.require_verifier(agent="billing")
    async with ticket(await start(app)) as run:
        assert await run.complete()
