"""Cases that have hurt the users of other runtimes."""

import asyncio

import pytest

import remit
from remit.schemas.operations import Authorised
from remit.streams.client.outcomes import UnreadableResult
from tests.bank import POLICY, Bank, bank_app
from tests.cluster import apply, eventually, serving
from tests.outbox.rig import open_app


async def test_approvals_answered_out_of_order_each_reach_their_own_operation(start):
    client = await start(bank_app(bank := Bank()))
    lead, amounts = client.human("lead"), (6_001, 6_002, 6_003)
    async with client.task("ticket", agent="support") as run:

        async def refund(cents, how="call"):
            return await getattr(run.step(str(cents)), how)("refund", order_id="A2", cents=cents)

        first, second, third = [await refund(cents, "submit") for cents in amounts]
        waiting = asyncio.gather(*map(refund, amounts), return_exceptions=True)
        with pytest.raises(remit.RefusalError, match="changed_since_shown"):
            await lead.approve("ticket", first.key, third.binding)
        await lead.approve("ticket", third.key, third.binding)
        await lead.reject("ticket", second.key, "Already paid by hand.")
        await lead.approve("ticket", first.key, first.binding)
        outcomes = [str(outcome) for outcome in await waiting]
    rejected = "refund (ticket) was rejected: Already paid by hand."
    assert outcomes == ["paid 6001", rejected, "paid 6003"]
    assert sorted(bank.amounts) == [6_001, 6_003]


async def test_only_the_edited_amount_is_paid_whatever_the_agent_proposes_again(start):
    client = await start(bank_app(bank := Bank()))
    async with client.task("ticket", agent="support") as run:
        held = await run.step("refund").submit("refund", order_id="A2", cents=50_000)
    edit = {"order_id": "A2", "cents": 5_000}
    await client.human("lead").approve("ticket", held.key, held.binding, args=edit)
    async with client.task("ticket", agent="support") as run:
        for cents in (50_000, 5_000):
            assert (
                await run.step("refund").call("refund", order_id="A2", cents=cents) == "paid 5000"
            )
        with pytest.raises(remit.RefusalError, match="key_conflict"):
            await run.step("refund").call("refund", order_id="A2", cents=45_000)
    assert bank.amounts == [5_000]


async def test_policy_tightened_between_approval_and_dispatch_is_obeyed(start, tmp_path):
    client = await start(bank_app(bank := Bank()))
    lead, tighter = client.human("lead"), tmp_path / "tighter.cedar"
    tighter.write_text(POLICY.read_text() + '@id("frozen") forbid (principal, action, resource);')
    async with client.task("ticket", agent="support") as run:
        step, args = run.step("refund"), {"order_id": "A2", "cents": 9_000}
        held, heard = await step.submit("refund", **args), []
        await lead.halt()  # holds it between the two
        with client.link.watch("ticket", lambda decided: heard.extend(decided.events)):
            await lead.approve("ticket", held.key, held.binding)
            await eventually(lambda: Authorised in map(type, heard))
        await lead.apply(bank_app(bank, tighter))
        await lead.resume()
        with pytest.raises(remit.Denied, match="frozen"):
            await step.call("refund", **args)
    assert bank.paid == []


async def test_fifty_sessions_cannot_overshoot_a_limit_nor_get_round_it(start):
    limit = remit.Limit("total", 1_000, sum="cents")
    client = await start(bank_app(bank := Bank(), limits=[limit], cost=None))

    async def refund(session, cents):
        async with client.task(f"ticket-{session}", agent="support") as run:
            try:
                return await run.step("refund").call("refund", order_id="A1", cents=cents)
            except remit.Denied as denied:
                return denied.rule
            except remit.RefusalError as refusal:
                return refusal.code

    tricks = {-900: "invalid-amount", 0.5: "invalid_arguments", "70": "invalid_arguments"}
    tricks |= dict.fromkeys([float("nan"), float("inf"), 2**64, -(2**64), 1e18], "bad_payload")
    assert {cents: await refund(f"trick{cents}", cents) for cents in tricks} == tricks
    outcomes = await asyncio.gather(*(refund(number, 70) for number in range(50)))
    assert sorted(outcomes) == ["limit:total"] * 36 + ["paid 70"] * 14
    assert bank.amounts == [70] * 14


async def test_an_effect_gets_its_receipt_whatever_it_returns(start, tmp_path):
    app, effects = open_app(tmp_path), []

    @app.internal
    async def export(whole: bool) -> str:
        effects.append(whole)
        return "x" * 5 * 2**20 if whole else object()

    client = await start(app)
    for _ in range(2):
        async with client.task("ticket", agent="support") as run:
            assert len(await run.step("large").call(export, whole=True)) == 5 * 2**20
            with pytest.raises(UnreadableResult, match=r"happened, but .* could not be stored"):
                await run.step("opaque").call(export, whole=False)
    assert effects == [True, False]


async def test_an_approval_outlives_the_decider_and_its_files(settings, tmp_path):
    await apply(app := bank_app(bank := Bank()), settings)
    elsewhere = settings.model_copy(update={"home": tmp_path / "elsewhere"})
    async with remit.connect(settings) as client:
        async with (
            serving(app, settings, "decider", "outbox"),
            client.task("ticket", agent="support") as run,
        ):
            held = await run.step("refund").submit("refund", order_id="A2", cents=9_000)
        async with serving(app, elsewhere, "decider", "outbox"):
            await client.human("lead").approve("ticket", held.key, held.binding)
            async with client.task("ticket", agent="support") as run:
                await run.step("refund").call("refund", order_id="A2", cents=9_000)
    assert bank.amounts == [9_000]
