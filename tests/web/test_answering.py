import asyncio

import pytest
from playwright.async_api import expect

import remit
from remit.kernel.timing import CLOCK_SKEW_MS
from remit.schemas.intents import Report
from tests.cluster import eventually
from tests.web.support import one_loop, open_card, outcome, press, says

pytestmark = one_loop


async def test_a_card_arrives_by_itself_and_is_approved_from_the_keyboard(office):
    page = await office.human()
    item = await office.refund()
    await page.locator(f"#row-{item.key}").press("Enter")
    await page.wait_for_url(f"**/inbox?key={item.key}")
    for told in ("90.00", "needs a supervisor", "large-refund", "an undo", "get_order", "Steps"):
        await expect(page.get_by_role("article")).to_contain_text(told)
    await page.keyboard.press("a")
    assert office.paid(item) == []
    await page.keyboard.press("Enter")
    await outcome(page, "Done Refund")
    assert (await office.ended(item, "executed")).approvals[0].by == "human:sam"
    assert office.paid(item) == [9_000]

    await open_card(page, await office.refund())
    await page.set_viewport_size({"width": 390, "height": 2_000})
    precedent = page.get_by_role("group", name="Precedents").locator("tr", has_text=item.session)
    await expect(precedent.get_by_text("Approved")).to_be_in_viewport(ratio=1)
    await expect(precedent.locator("td").nth(1)).to_contain_text("cents=9000 ")  # not the facts'


async def test_a_second_click_answers_nothing(office):
    first, unread = await office.refund(), await office.refund()
    page = await office.human()
    await page.set_viewport_size({"width": 1366, "height": 680})
    await open_card(page, first)
    box = await page.get_by_role("button", name="Approve", exact=True).bounding_box()
    await page.mouse.click(box["x"] + 9, box["y"] + 9)
    await outcome(page, "Done")
    await expect(page.locator("main button")).to_have_count(0)
    await page.mouse.click(box["x"] + 9, box["y"] + 9)
    await page.get_by_role("link", name="Go to the next").click()
    await expect(page.locator(f"#row-{unread.key}")).to_be_visible()
    assert (office.paid(first), office.paid(unread)) == ([9_000], [])


async def test_a_rejection_gives_the_agent_its_reason(office):
    item, page = await office.refund(), await office.human()
    await open_card(page, item, "Reject")
    await page.get_by_label("Reason").fill("Already refunded.")
    await page.keyboard.press("Enter")
    op = await office.ended(item, "rejected")
    assert (await office.ask("open", op.reason), office.paid(item)) == ("Already refunded.", [])


async def test_several_are_approved_at_once_but_only_those_ticked(office):
    *ticked, other = await asyncio.gather(*(office.refund(cents) for cents in (6001, 6002, 6003)))
    page = await office.human()
    for item in ticked:
        await page.get_by_label(f"Tick refund in {item.session}").check()
    await page.locator(f"#row-{(await office.refund()).key}").wait_for()  # ticks outlive a redraw
    await page.locator(f"#row-{other.key}").click()  # and the opening of a card
    await page.wait_for_url(f"**/inbox?key={other.key}")
    await press(page, "Review ticked")
    await press(page, "Approve ticked")
    await says(page, "Of 2 calls: 2 done.")
    for item in ticked:
        await office.ended(item, "executed")
    assert [office.paid(item) for item in (*ticked, other)] == [[6001], [6002], []]


async def deaf(office, name, item):
    """A human at a card, whose browser has yet to hear of any change to it."""
    page = await office.human(name)
    await page.route("**/inbox/change?*", lambda route: route.fulfill(body=""))
    await open_card(page, item)
    return page


async def test_of_two_supervisors_racing_on_one_card_one_wins(office):
    item = await office.refund()
    pages = [await deaf(office, name, item) for name in ("sam", "kim")]
    await asyncio.gather(*(press(page, "Approve") for page in pages))
    for page in pages:
        await says(page, "After your answer")
    assert sorted([await page.get_by_text("Nothing was done").count() for page in pages]) == [0, 1]
    assert len((await office.ended(item, "executed")).approvals) == 1
    assert office.paid(item) == [9_000]


async def test_a_card_that_changed_since_it_was_shown_cannot_be_approved(office):
    item = await office.refund()
    late, watching = await deaf(office, "sam", item), await office.human("kim")
    await open_card(watching, item)
    # Facts are fetched again after an approval, and other facts void it.
    office.bank.orders[item.session].cents = 10
    await office.client.human("lead").approve(item.session, item.key, item.operation.binding)

    async def held_anew():
        return (await office.waiting(item.key)).operation.binding != item.operation.binding

    await eventually(held_anew)
    await expect(watching.get_by_role("button", name="Approve", exact=True)).to_be_disabled()
    await press(late, "Approve")
    await says(late, "It has changed since it was shown")
    await expect(late.get_by_role("button", name="Approve")).to_have_count(0)
    assert office.paid(item) == []


async def test_a_wrong_resolution_raises_a_duplicate_which_can_be_dismissed(office):
    office.bank.faults.append(("after", ConnectionResetError()))
    item, page, client = await office.refund(100), await office.human(), office.client
    spec = (await client.governor.control()).manifest.tools["refund"].spec
    settled_ms = item.operation.attempts[0].deadline_ms + spec.settle_ms + CLOCK_SKEW_MS
    await eventually(lambda: client.link.clock() > settled_ms)
    await open_card(page, item, "It did not happen")
    await press(page, "Send it again")
    await office.ended(item, "executed")
    late = Report(item.key, 1, "done", await client.vault.awrap("paid 100", None))
    await client.link.ask(await client.identity.key("system", "worker"), item.session, late)

    await open_card(page, await office.waiting(item.key), "Dismiss")
    await says(page, "It took effect more than once")
    await page.get_by_label("What was done about it").fill("Charged back.")
    await press(page, "Dismiss")
    await says(page, "Dismissed.")
    assert (await office.ask("waiting", item.key), office.paid(item)) == (None, [100, 100])


async def test_an_agents_question_gets_the_humans_answer(office):
    item, page = await office.question("May I?", "asking"), await office.human()
    await open_card(page, item, "Let it go on")
    await page.get_by_label("Your answer").fill("You may.")
    await press(page, "Extend")
    await says(page, "The task may go on")
    async with office.client.task("asking", agent="support") as run:
        assert await run.escalate("May I?") == "You may."


@pytest.mark.parametrize(
    ("answer", "button", "told"),
    [("Take over", "Take it over", "Taken over"), ("Cancel the task", "Cancel it", "Cancelled")],
)
async def test_a_stopped_task_can_be_ended_for_good(office, answer, button, told):
    item, page = await office.question("May I?", told.replace(" ", "-")), await office.human()
    await open_card(page, item, answer)
    await press(page, button)
    await says(page, told)
    with pytest.raises(remit.RemitError):
        async with office.client.task(item.session, agent="support") as run:
            await run.step("pay").call("refund", order_id="A1", cents=1)
    assert await office.ask("waiting", item.key) is None


async def test_a_failed_undo_is_tried_again_from_its_card(office):
    item, page = await office.refund(), await office.human()
    lead = office.client.human("lead")
    await lead.approve(item.session, item.key, item.operation.binding)
    await office.ended(item, "executed")
    office.bank.faults.append(remit.Refused("The bank is closed."))
    await open_card(page, await office.waiting(await lead.undo(item.session, item.key)))
    await says(page, "The undo failed, so the first effect stands.")
    await press(page, "Try the undo again")
    await outcome(page, "Done Refund (undo)")

    def books():
        return [cents for _, order, cents in office.bank.paid if order == item.session]

    await eventually(lambda: books() == [9_000, -9_000])


async def test_a_write_that_a_saga_left_standing_is_dismissed_from_its_card(office):
    page = await office.human()
    async with office.client.task("standing", agent="support") as run:
        await run.undo_on_failure()
        wire = run.step("wire")
        await wire.submit("wire", cents=5)
        binding = (await office.waiting(wire.key)).operation.binding
        for role in ("supervisor", "finance"):
            await office.client.human(f"a-{role}").approve("standing", wire.key, binding, role=role)
        await wire.call("wire", cents=5)
        await run.fail("It was the wrong account.")

    async def standing():
        item = await office.ask("waiting", wire.key)
        return item and item.cause == "no_undo" and item

    await open_card(page, await eventually(standing), "Dismiss")
    await says(page, "this write has no undo, so it stands.")
    await press(page, "Dismiss")
    await says(page, "Dismissed.")
    assert (await office.ask("session", "standing")).status == "failed"
