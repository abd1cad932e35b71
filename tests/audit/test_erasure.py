import asyncio

import pytest

import remit
import remit.testing
from remit.insight.audit.erasing import StillOpen, erase
from remit.schemas.erasure import Erase
from remit.schemas.intents import Propose
from remit.storage.subjects import Subject
from tests.audit.logs import Log
from tests.bank import Bank, bank_app
from tests.cluster import eventually

PERSON = "pat@example.com"


@pytest.fixture
async def shop():
    async with remit.testing.runtime(bank_app(bank := Bank())) as runtime:
        runtime.bank = bank
        yield runtime


async def forget(shop, by=None, **options):
    read = [0, 0]

    def news():
        for number, records in enumerate(shop._log.events):
            new = records[read[number] :]
            read[number] += len(new)
            yield from new

    by = by or await shop.client.identity.key("human", "dpo")
    return await erase(shop.client, by, PERSON, news, **{"wait_s": 0} | options)


def task(shop, name="ticket", subject=PERSON):
    return shop.client.task(name, agent="support", subject=subject)


def refused(code):
    return pytest.raises(remit.RemitError, match=code)


async def test_an_erasure_reaches_every_session_of_its_subject_and_no_other(shop):
    for name, subject in [*((f"t{n}", PERSON) for n in range(4)), ("theirs", "sam")]:
        async with task(shop, name, subject) as run:
            await run.step("refund").call("refund", order_id="A1", cents=5)
    assert (await forget(shop)).sessions == ["t0", "t1", "t2", "t3"]

    shop._log.restart()
    for subject in (None, PERSON):
        with refused("session_erased"):
            async with task(shop, "t0", subject):
                pass
    async with task(shop, "theirs", "sam") as run:
        assert await run.step("refund").call("refund", order_id="A1", cents=5) == "paid 5"
    async with task(shop, "returns") as run:
        await run.step("refund").call("refund", order_id="A1", cents=7)
    assert shop.bank.amounts == [5] * 5 + [7]
    assert not Log.of(shop).verify().faults


async def test_only_a_human_operator_erases(shop):
    async with task(shop) as run:
        clerk = await shop.client.governor.issue("human:clerk")
        for key, code in ((run.channel.key, "only_humans_supervise"), (clerk, "role_not_granted")):
            with refused(code):
                await forget(shop, key)
    async with task(shop) as run:
        assert await run.step("who").call("identify", customer="c1") == "c1"


async def test_an_erasure_waits_for_open_operations_and_can_be_run_again(shop):
    async with task(shop) as run:
        held = await run.step("large").submit("refund", order_id="A2", cents=90_000)
        with pytest.raises(StillOpen, match=held.key[:8]):
            await forget(shop)
        with refused("session_erased"):
            await run.step("more").call("refund", order_id="A1", cents=5)
    with refused("being erased"):
        async with task(shop, "another"):
            pass
    await shop.client.human("lead").approve("ticket", held.key, held.binding)
    await forget(shop, wait_s=30)
    assert shop.bank.amounts == [90_000]
    with refused("No key is kept"):
        await forget(shop)


async def test_an_erasure_can_withdraw_what_was_never_sent(shop):
    async with task(shop) as run:
        await run.step("large").submit("refund", order_id="A2", cents=90_000)
    await forget(shop, withdraw=True)
    await shop.advance(8 * 86_400)
    assert shop.bank.paid == []


async def test_no_receipt_is_given_while_the_decider_can_read_the_key(shop):
    async with task(shop) as run:
        human = await shop.client.identity.key("human", "dpo")
        with refused("key_not_destroyed"):
            await shop.client.link.ask(
                human, "ticket", Erase(run.channel.began.key_id, destroyed=True)
            )


async def test_a_session_keeps_the_subject_that_it_was_opened_with(shop):
    async with task(shop, "open", None), task(shop) as run:
        clear = shop.client.vault.wrap({"customer": "c1"})
        with refused("not_encrypted"):
            await run.channel.ask(Propose(run.task, run.number, "who", "identify", clear))
    for name in ("open", "ticket"):
        with refused("wrong_subject"):
            async with task(shop, name, "sam"):
                pass
    async with task(shop, subject=None) as resumed:
        assert resumed.channel.began.key_id == run.channel.began.key_id


async def test_an_effect_in_flight_when_its_key_goes_still_gets_a_receipt(shop):
    arrived, release, pay = asyncio.Event(), asyncio.Event(), shop.bank.pay

    async def slowly(*args):
        arrived.set()
        await release.wait()
        return await pay(*args)

    shop.bank.pay = slowly
    async with task(shop) as run:
        call = asyncio.create_task(run.step("refund").call("refund", order_id="A1", cents=5))
        await arrived.wait()
        Subject(shop.client.vault.blobs, "remit", PERSON).destroy(run.channel.began.key_id)
        release.set()
        await eventually(call.done)
    assert "$unrecorded" in call.result()
    assert (shop.bank.amounts, Log.of(shop).verify().effects) == ([5], 1)


async def test_an_operation_whose_key_goes_before_its_claim_ends_unsent(shop):
    async with task(shop) as run:
        await shop.client.human().halt()
        await run.step("refund").submit("refund", order_id="A1", cents=5)
    Subject(shop.client.vault.blobs, "remit", PERSON).destroy(run.channel.began.key_id)
    await shop.client.human().resume()
    await shop.advance(60)
    await forget(shop)
    assert shop.bank.paid == []


async def test_an_erasure_ends_the_subjects_assignments_and_stopped_tasks():
    app = bank_app(bank := Bank())

    @app.handler
    async def pay_rent(run):
        await run.step("pay").call("refund", order_id="A1", cents=run.input["cents"])
        await run.complete()

    async with remit.testing.runtime(app) as shop:
        rent = {"agent": "support", "schedule": "0 * * * *", "input": {"cents": 5, "to": "PLANTED"}}
        await shop.client.human().assign("rent", subject=PERSON, **rent)
        await shop.advance(3_600)
        async with task(shop) as run, run.child("research") as child:
            with pytest.raises(remit.Stopped):
                await child.escalate("Which order?")
        assert (bank.amounts, len(shop.inbox())) == ([5], 1)
        assert not any(b"PLANTED" in r.value for each in shop._log.commands for r in each)

        assert (await forget(shop)).sessions == ["rent", "ticket"]
        quiet = len(shop.events("rent"))
        await shop.advance(86_400)
        assert (bank.amounts, shop.inbox(), len(shop.events("rent"))) == ([5], [], quiet)
        with refused("session_erased"):
            await shop.client.human().assign("rent", agent="support")
        with refused("wrong_subject"):
            await shop.client.human().assign("rent", subject=PERSON, **rent)
        assert shop.client.vault.blobs.names("subjects/") == []
