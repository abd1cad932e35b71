"""The app of docs/confirmations.md, on the test runtime. Effects are counted at the bank."""

import pytest

import remit
import remit.testing
from remit.insight.audit.erasing import erase
from tests.connectors.support import PERMIT
from tests.settlements.bank import returned, settled

INVOICE = {"invoice": "A1", "cents": 500}


@pytest.fixture
async def it(page):
    async with remit.testing.runtime(page["app"]) as runtime:
        yield runtime


async def assigned(it, **more):
    await it.client.human("admin").assign("A1", agent="clerk", input=INVOICE, **more)
    await it.advance(1)


async def test_the_test_on_the_page_passes(page):
    await page["test_a_payment_is_done_once_the_bank_confirms"]()


async def test_the_remittance_is_mailed_only_after_the_bank_confirms(it, bank):
    await assigned(it)
    await it.restart()
    await it.advance(600)
    assert (len(bank.payments), bank.mails, it.inbox()) == (1, [], [])
    assert len(it.events("A1", "TaskSuspended")) == 1

    for _ in range(2):
        assert await it.callback("from_bank", *bank.signed(settled(bank.payments[0]))) == 200
    await it.advance(1)
    assert (len(bank.payments), bank.mails) == (1, [{"invoice": "A1"}])
    assert it.events("A1", "TaskCompleted")


async def test_an_invoice_is_paid_again_after_a_bounce_that_a_poll_found(it, bank):
    await assigned(it)
    bank.states = {"p1": "returned", "p2": "settled"}
    await it.advance(30)
    assert (len(set(bank.payments)), len(bank.mails), it.inbox()) == (2, 1, [])


async def test_silence_reaches_a_human_and_so_does_a_bounce_after_success(it, bank):
    admin = it.client.human("admin")
    async with it.client.task("t", agent="ap") as run:
        key = (await run.step("pay").submit("pay", **INVOICE)).key
        await it.advance(3 * 86_400 + 1)
        assert [(item.kind, item.operation.status) for item in it.inbox()] == [
            ("overdue", "accepted")
        ]
        with pytest.raises(remit.RefusalError, match="invalid_result"):
            await admin.confirm("t", key, result=7)
        await admin.confirm("t", key)
        assert (await run.step("pay").call("pay", **INVOICE), it.inbox()) == ({"id": "p1"}, [])

        assert await it.callback("from_bank", returned(key)) == 200
        assert [(item.kind, item.key) for item in it.inbox()] == [("bounced", key)]
        with pytest.raises(remit.Bounced, match=r"pay \(t\) bounced: account closed"):
            await run.step("pay").call("pay", **INVOICE)
        await admin.dismiss("t", key)
    assert (it.inbox(), len(bank.payments)) == ([], 1)


async def test_a_verifier_is_not_shown_a_write_that_bounced(page, bank):
    @page["app"].verifier
    async def paid(claim: remit.Claim) -> remit.Verdict:
        return remit.Verdict(bool(claim.receipts))

    async with remit.testing.runtime(page["app"]) as it, it.client.task("t", agent="ap") as run:
        key = (await run.step("pay").submit("pay", **INVOICE)).key
        await it.callback("from_bank", settled(key))
        await it.callback("from_bank", returned(key))
        assert not await run.complete()


async def test_a_bounces_reason_is_encrypted_and_a_bounce_outlasts_erasure(it):
    async with it.client.task("t", agent="ap", subject="ann") as run:
        first = await run.step("one").submit("pay", **INVOICE)
        second = await run.step("two").submit("pay", invoice="A2", cents=1)
    await it.callback("from_bank", settled(second.key))
    await it.callback("from_bank", returned(first.key))
    key_id = it.events("t", "Bounced")[0].reason.key_id
    assert key_id

    await erase(it.client, await it.client.identity.key("human", "admin"), "ann", it._records)
    assert await it.callback("from_bank", returned(second.key)) == 200
    assert it.open(it.events("t", "Bounced")[1].reason) == "The receiver gave no reason."


async def test_a_callback_that_is_not_recorded_is_not_acknowledged(it, bank):
    async with it.client.task("t", agent="ap") as run:
        key = (await run.step("pay").submit("pay", **INVOICE)).key
        mail = (await run.step("mail").submit("mail_remittance", invoice="A1")).key
    body, headers = bank.signed(settled(key))
    answers = [
        await it.callback("from_bank", body + b" ", headers),
        await it.callback("from_bank", body, {}),
        await it.callback("from_elsewhere", body),
        await it.callback("from_bank", b"\xff{"),
        await it.callback("from_bank", b" " * 2**21),
        await it.callback("from_bank", {"no": "type"}),
        *[await it.callback("from_bank", returned(each)) for each in (key[:8], "0" * 32, 7, mail)],
        await it.callback("from_bank", {"type": "ping"}),
    ]
    assert answers == [401, 401, 404, 400, 413, 503, 409, 409, 409, 409, 200]
    assert not it.events("t", "Confirmed") + it.events("t", "Bounced")


async def test_a_callback_may_come_before_the_tool_has_returned():
    app = remit.App("quick", policy=PERMIT)

    @app.external(confirm_within=60)
    async def ship(op: remit.Operation) -> int:
        assert await it.callback("carrier", [op.key], {"Token": "right"}) == 200
        return 7

    @ship.callback(lambda headers, _: headers.get("token") == "right")
    async def carrier(keys):
        return [remit.Confirm(key) for key in keys]

    async with remit.testing.runtime(app) as it, it.client.task("t", agent="a") as run:
        assert await run.step("ship").call(ship) == 7


async def test_polling_a_step_adds_nothing_to_the_log_until_there_is_news(it, monkeypatch):
    monkeypatch.setattr("remit.streams.client.repeats.NEWS_WAIT_S", 0)
    async with it.client.task("t", agent="ap") as run:
        step = run.step("pay")
        for _ in range(50):
            waiting = await step.submit("pay", **INVOICE)
        assert isinstance(waiting, remit.Accepted)
        assert len(it.events("t", "Skipped")) <= 1 + len(it.events("t", "PollOrdered"))
        with pytest.raises(remit.RefusalError, match="key_conflict"):
            await step.submit("pay", invoice="A1", cents=501)
        await step.submit("pay", **INVOICE)

        async with it.client.task("t", agent="ap") as later:
            with pytest.raises(remit.RefusalError, match="run_fenced"):
                await step.submit("pay", **INVOICE)
            await later.step("pay").submit("pay", **INVOICE)
            await it.callback("from_bank", settled(step.key))
            assert isinstance(await later.step("pay").submit("pay", **INVOICE), remit.Done)


def test_a_mistaken_declaration_says_what_to_write(page):
    async def check(headers, body):
        return False

    with pytest.raises(remit.RemitError, match="give it confirm_within"):
        page["mail_remittance"].poll(page["ask_bank"])
    for signature in (check, "whsec_abc", None):
        with pytest.raises(remit.RemitError, match="plain function"):
            page["pay"].callback(signature)
    with pytest.raises(remit.RemitError, match="nothing to confirm"):
        page["app"].read(confirm_within=5)(page["ask_bank"])
