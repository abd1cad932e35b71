"""What a human types into a card is what happens."""

from contextlib import suppress

import pytest
from playwright.async_api import expect

import remit
from tests.web.support import one_loop, open_card, outcome, press, says

pytestmark = one_loop


async def check(page, **typed):
    for label, text in typed.items():
        # A tick box's label has a session's random name, in which "cc" or "fee" may turn up.
        labelled = page.get_by_label(label.replace("_", " "))
        await labelled.and_(page.locator(":not([type=checkbox])")).fill(text)
    await press(page, "Check the edit")


async def test_an_amount_is_typed_as_it_is_shown_and_checked_before_it_is_paid(office):
    item, page = await office.propose("credit", customer="ann", cents=90_000), await office.human()
    await open_card(page, item, "Edit")
    await expect(page.get_by_label("Amount")).to_have_value("900.00")
    await check(page, Amount="450,00")
    await says(page, "Nothing was done. Amount: '450,00' is not an amount such as 1,250.00.")
    await expect(page.get_by_label("Amount")).to_have_value("450,00")
    await check(page, Amount="45000")
    await says(page, "still waits as it was. Rule no-windfalls forbids the edit. No credit is")

    await check(page, Amount="450.00")
    await expect(page.get_by_role("row").last).to_have_text("Amount 900.00 450.00")
    await says(page, "policy allows it")
    await press(page, "Go on editing")
    await press(page, "Check the edit")
    assert office.paid(item) == []
    await press(page, "Approve as edited")
    await outcome(page, "Done")
    assert office.paid(item) == [45_000]


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r\N{RIGHT-TO-LEFT OVERRIDE}"])
async def test_mending_a_typo_changes_nothing_else(office, end):
    body = f'{end}Dear Ann,{end}\tteh sum is 5\xa0€ & "<b>" \\n 👩\u200d💻 '
    item, page = await office.propose("mail", body=body, delivery={}), await office.human()
    await open_card(page, item, "Edit")
    await page.get_by_label("Body").evaluate(
        "box => { const at = box.value.indexOf('teh'); box.setRangeText('the', at, at + 3) }"
    )
    await page.get_by_label("Speed").select_option("fast")
    await page.get_by_label("Is signed").select_option("true")
    await check(page, Postage="1.5", Cc="123")
    await expect(page.locator("ins", has_text="the")).not_to_contain_text("sum")
    await press(page, "Approve as edited")
    await outcome(page, "Done")
    delivery = {"speed": "fast", "postage_cents": 150}
    assert office.paid(item) == [(body.replace("teh", "the"), delivery, "123", True)]


async def test_an_edit_whose_facts_cannot_be_found_is_taken_back(office):
    item, page = await office.refund(), await office.human()
    await open_card(page, item, "Edit")
    await check(page, Order_id="mistyped")
    await press(page, "Approve as edited")
    await outcome(page, "The edit was taken back. No such order.")
    await page.get_by_role("link", name="Open its card").click()
    await press(page, "Approve")
    assert (await office.ended(item, "executed")).edited_by is None
    assert (item.key, item.session, 9_000) in office.bank.paid


async def test_more_money_is_typed_as_the_budget_is_shown(office):
    async with office.client.task("dear", agent="support", budget=remit.Budget(money=100)) as run:
        with suppress(remit.Stopped):
            await run.step("pay").call("refund", order_id="A1", cents=4_000)
    await office.ask("catch_up")
    item, page = (
        await office.waiting((await office.ask("session", "dear")).waiting[-1]),
        await office.human(),
    )
    await open_card(page, item, "Let it go on")
    await expect(page.locator(".meters")).to_contain_text("1.00 of 1.00")
    await says(page, "It has used 0.00 of its 1.00 in money, and needs 40.00 more.")
    await page.get_by_label("More money").fill("39.00")
    await press(page, "Extend")
    await says(page, "The task may go on")
    async with office.client.task("dear", agent="support") as run:
        assert await run.step("pay").call("refund", order_id="A1", cents=4_000) == "paid 4000"


@pytest.mark.parametrize("typed", ["", "88123"])
async def test_the_result_of_a_tool_that_returns_text_is_text(office, typed):
    office.bank.faults.append(("after", ConnectionResetError()))
    item, page = await office.refund(100), await office.human()
    await open_card(page, item, "It happened")
    await page.get_by_label("Result").fill(typed)
    await press(page, "Record as done")
    op = await office.ended(item, "executed")
    assert (op.evidence, op.settled_by, office.paid(item)) == ("human", "human:sam", [100])
    async with office.client.task(item.session, agent="support") as run:
        assert await run.step("refund").call("refund", order_id=item.session, cents=100) == typed


async def test_a_result_with_fields_is_refused_until_it_has_them_all(office):
    item, page = await office.propose("wire", cents=5), await office.human()
    office.bank.faults.append(("after", ConnectionResetError()))
    for name in ("lead", "treasurer"):
        await office.client.human(name).approve(item.session, item.key, item.operation.binding)
    await office.ended(item, "ambiguous")
    await open_card(page, item, "It happened")
    await page.get_by_label("Reference").fill("0042")
    await press(page, "Record as done")
    await says(page, 'could not have returned that: "fee_cents" is a required property')
    await page.get_by_role("textbox", name="Fee").fill("0.30")
    await press(page, "Record as done")
    result = await office.ask("open", (await office.ended(item, "executed")).result)
    assert result == {"reference": "0042", "fee_cents": 30}


async def test_money_is_shown_with_its_currency(office):
    item, page = await office.propose("gift", amount="1250.5"), await office.human()
    await open_card(page, item)
    await says(page, "1,250.50 EUR")
    await page.goto("operations")
    await says(page, "at most 5,000.50 EUR in the last 7 days")
