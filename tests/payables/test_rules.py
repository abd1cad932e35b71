"""The example's seven rules. Each payment and remittance is counted at the provider."""

import re

import pytest

import remit
from examples.payables.app import app
from remit.policy.control.plan import plan
from tests.cluster import ROOT
from tests.payables.office import HOUR, edition, version_1


@pytest.mark.parametrize(
    ("amount", "managers"),
    [("999.99", []), ("1000", ["bob"]), ("10000.00", ["bob"]), ("10000.01", ["bob", "cat"])],
)
async def test_the_amount_says_how_many_managers_must_agree(office, amount, managers):
    await office.assign("A1", amount)
    for name in managers:
        assert office.paid() == []
        await office.approve(name)
    assert office.paid() == ["A1"]


async def test_neither_of_two_managers_is_the_one_who_asked_or_the_same_one_twice(office):
    await office.assign("A1", "20000", by="ann")
    await office.approve("bob")
    for name in ("ann", "bob"):
        with pytest.raises(remit.RefusalError):
            await office.approve(name)
    assert office.paid() == []


async def test_only_a_bill_is_paid_and_only_its_amount(office):
    bill = office.bill("A1", "20000")
    assert (await office.submit("less", "pay", **bill | {"amount": "999"})).rule == "as-billed"
    assert isinstance(await office.submit("other", "pay", **bill | {"invoice": "a1"}), remit.Failed)
    assert office.paid() == []


async def test_a_vendor_is_not_paid_for_48_hours_after_its_bank_details_change(office):
    await office.change_bank("second")
    await office.assign("A1", "500")
    await office.assign("B1", "500", vendor="bolt")
    await office.until("10 09:59")
    assert (office.paid(), office.paid("bolt")) == ([], ["B1"])
    await office.until("10 10:02")
    assert office.paid() == ["A1"]


async def test_a_bank_change_stops_a_payment_that_waits_for_approval(office):
    await office.assign("A1", "5000")
    await office.change_bank("second")
    await office.approve("cat")
    await office.until("10 09:59")
    assert office.paid() == []
    await office.until("10 10:02")
    assert office.paid() == ["A1"]


async def test_a_bank_change_stops_a_payment_that_waits_for_the_morning(open_office):
    office = await open_office("08 18:00")
    await office.assign("A1", "500")
    await office.change_bank("second")
    await office.until("11 08:59")
    assert office.paid() == []
    await office.until("11 09:01")
    assert office.paid() == ["A1"]


async def test_a_bank_change_stops_a_payment_that_is_being_retried(office):
    await office.turn_away("A1", "500")
    await office.change_bank("second")
    await office.until("10 09:59")
    assert (office.provider.requests, office.paid()) == (1, [])
    await office.until("10 10:02")
    assert (office.provider.requests, office.paid()) == (2, ["A1"])


async def test_an_invoice_is_paid_once_and_again_only_after_a_bounce(office):
    bill = office.bill("A1", "500")
    assert isinstance(await office.submit("first", "pay", **bill), remit.Accepted)
    assert isinstance(await office.submit("while-accepted", "pay", **bill), remit.Denied)
    await office.settle()
    assert isinstance(await office.submit("once-confirmed", "pay", **bill), remit.Denied)

    await office.settle(bounce=True)
    assert isinstance(await office.submit("after-the-bounce", "pay", **bill), remit.Accepted)
    await office.settle(0, bounce=True)
    assert isinstance(await office.submit("after-its-repeat", "pay", **bill), remit.Denied)
    assert (office.provider.requests, office.paid()) == (2, ["A1", "A1"])


async def test_nobody_is_asked_to_approve_an_invoice_that_is_paid(office):
    await office.assign("A1", "5000")
    await office.approve("bob")
    assert isinstance(
        await office.submit("again", "pay", **office.bill("A1", "5000")), remit.Denied
    )
    assert office.runtime.inbox() == []


async def test_a_vendors_daily_cap_starts_afresh_at_midnight_in_new_york(office):
    async def ask(session, amount, vendor="acme"):
        return await office.submit(session, "pay", **office.bill(session, amount, vendor))

    await office.assign("A1", "49999.99")
    await office.approve("bob")
    await office.approve("cat")
    assert (await ask("A2", "0.02")).rule == "limit:daily-cap"
    await ask("A3", "0.01")
    await ask("B1", "500", "bolt")
    await office.until("08 23:58")  # which is the 9th in UTC
    assert (await ask("A4", "1000")).rule == "limit:daily-cap"
    await office.until("09 00:01")
    assert (await ask("A5", "1000")).roles == ("manager",)
    assert (office.paid(), office.paid("bolt")) == (["A1", "A3"], ["B1"])


@pytest.mark.parametrize(("friday", "monday"), [("05", "08"), ("12", "15")])
async def test_approved_on_friday_evening_it_goes_at_nine_on_monday(open_office, friday, monday):
    office = await open_office(f"{friday} 16:00")
    await office.assign("A1", "5000")
    await office.until(f"{friday} 18:00")
    await office.approve("bob")
    await office.runtime.restart()
    await office.until(f"{monday} 08:59")
    assert office.paid() == []
    await office.until(f"{monday} 09:00:01")
    assert office.paid() == ["A1"]


async def test_a_payment_that_is_throttled_past_five_waits_for_the_morning(open_office):
    office = await open_office("08 16:45")
    await office.turn_away("A1", "500")
    await office.until("09 08:59")
    assert office.paid() == []
    await office.until("09 09:00:01")
    assert office.paid() == ["A1"]


async def test_a_deputy_may_answer_after_four_hours_and_not_before(office):
    await office.assign("A1", "5000")
    await office.until("08 13:59")
    with pytest.raises(remit.RefusalError):
        await office.approve("dan", "controller")
    assert office.paid() == []
    await office.until("08 14:01")
    await office.approve("dan", "controller")
    assert office.paid() == ["A1"]


def test_a_plan_warns_of_a_deputy_for_a_misspelt_role(tmp_path):
    misspelt = edition(tmp_path, lambda text: text.replace('of="manager"', 'of="manger"'))
    assert plan(None, app.manifest()).warnings == []
    [warning] = plan(None, misspelt.manifest()).warnings
    assert "manger, a role that no rule asks for" in warning


async def test_version_2_finishes_what_version_1_left_open(open_office, tmp_path):
    office = await open_office(app=edition(tmp_path / "v1", version_1))
    await office.assign("accepted", "500")
    await office.assign("will-bounce", "500")
    await office.assign("half-approved", "20000")
    await office.approve("bob")
    await office.assign("pending", "5000")
    half_approved, pending = office.runtime.inbox()
    assert "invoice_no" in office.runtime.open(pending.operation.args)

    await office.runtime.restart(app)
    await office.approve("cat", item=half_approved)
    await office.approve("cat", item=pending)
    for number in range(4):
        await office.settle(number, bounce=number == 1)
    assert office.paid() == ["accepted", "will-bounce", "half-approved", "pending"]
    assert office.mailed() == ["accepted", "half-approved", "pending"]

    for invoice in ("accepted", "will-bounce"):
        await office.submit(f"{invoice}-again", "pay", **office.bill(invoice, "500"))
    assert (office.provider.requests, office.paid()[4:]) == (5, ["will-bounce"])


async def test_the_remittance_is_mailed_only_after_the_provider_confirms(office):
    await office.assign("A1", "500")
    await office.runtime.advance(24 * HOUR)
    assert office.mailed() == []
    await office.settle()
    assert (office.provider.requests, office.mailed()) == (1, ["A1"])


@pytest.mark.parametrize(("bounce", "mailed"), [(False, ["A1"]), (True, [])])
async def test_a_remittance_that_is_proposed_early_waits_for_the_provider(office, bounce, mailed):
    await office.submit("payment", "pay", **office.bill("A1", "500"))
    early = await office.submit("early", "mail_remittance", vendor="acme", invoice="A1")
    await office.runtime.advance(2 * HOUR)
    assert (early.rule, office.mailed()) == ("confirmed-first", [])
    await office.settle(bounce=bounce)
    await office.runtime.advance(HOUR)
    assert office.mailed() == mailed


async def test_one_bill_meets_every_rule(open_office, tmp_path):
    office = await open_office("12 15:00", edition(tmp_path / "v1", version_1))
    await office.assign("A1", "30000.50")
    await office.approve("bob")
    await office.until("12 19:01")
    await office.approve("dan", "controller")
    await office.change_bank("closed")
    await office.runtime.restart(app)
    await office.until("15 08:59")
    assert office.paid() == []
    await office.until("15 09:01")
    await office.settle()

    [stopped] = office.runtime.inbox()
    assert (stopped.kind, office.mailed()) == ("stopped", [])
    await office.change_bank("second")
    human = office.runtime.client.human()
    await human.extend(stopped.session, stopped.stop.task, agent="clerk", note="Yes.")
    await office.runtime.advance(1)
    await office.approve("bob")
    await office.approve("cat")
    await office.until("17 09:00")
    assert office.paid() == ["A1"]
    await office.until("17 09:05")
    await office.settle()
    assert [it["state"] for it in office.acme.payments.values()] == ["returned", "settled"]
    assert (office.provider.requests, office.mailed()) == (2, ["A1"])
    assert office.runtime.inbox() == []


def test_the_readme_quotes_the_app():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    quoted = re.search(r"## A payments process.*?```python\n(.*?)```", readme, re.DOTALL)[1]
    assert quoted in (ROOT / "examples/payables/app.py").read_text(encoding="utf-8")
