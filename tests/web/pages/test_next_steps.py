"""Work is not lost, and there is always a next step."""

import asyncio
import re

from playwright.async_api import expect

import remit
from tests.bank import Order
from tests.web.pages.plant import POLICY, once_indexed
from tests.web.support import one_loop, press, says

pytestmark = one_loop


async def test_a_draft_survives_back_and_a_change_of_tab_and_lists_every_changed_call(desk):
    page, text = await desk.human(), POLICY.replace("<= 5000", "<= 10")
    await once_indexed(page, "trust?span=half", "8 runs")
    await page.goto("trust/policy")
    draft = page.get_by_label("Draft policy")
    await draft.fill(text)
    await page.get_by_role("link", name="Drift").click()
    await page.get_by_role("link", name="Policy").click()
    await expect(draft).to_have_value(text)

    await press(page, "What if?")
    await says(page, "Allowed → Held for supervisor by rule large-refund")
    await page.get_by_text("The other").click()
    await expect(page.get_by_role("link", name="week-")).to_have_count(6)
    await page.get_by_role("link", name="week-5-1").click()
    await says(page, "Context graph")
    await page.go_back()
    await expect(draft).to_have_value(text)
    await says(page, "Allowed → Held")
    await press(page, "Discard the draft")
    await expect(draft).to_have_value(POLICY)


async def test_a_policys_mistake_is_given_with_its_line(desk):
    page = await desk.human()
    await page.goto("trust/policy")
    draft = page.get_by_label("Draft policy")
    for old, new, told in (
        ("<= 5000", "<= <= 5000", "Line 10: unexpected token"),
        ("args.cents", "args.pence", "Line 7: for policy `small-refund`"),
        ('"undos")', '"reads")', "Line 4: the rule at line 1 is called `reads` too"),
    ):
        await draft.fill(POLICY.replace(old, new))
        await press(page, "What if?")
        await expect(page.get_by_role("alert")).to_contain_text(told)
    selected = await draft.evaluate("it => it.value.slice(it.selectionStart, it.selectionEnd)")
    assert selected == '@id("reads")'


async def test_a_long_session_shows_every_operation_and_scrolls_to_the_chosen_step(desk):
    budget = remit.Budget(steps=1_000)
    async with desk.client.task("long", agent="reader", budget=budget) as run:
        desk.bank.orders |= {f"L{n}": Order(owner="c1", cents=n) for n in range(200)}
        reads = (run.step(f"read {n}").call("get_order", order_id=f"L{n}") for n in range(200))
        await asyncio.gather(*reads)
        await run.step("the last").call("get_order", order_id="A1")
    await desk.ask("catch_up")
    page = await desk.human()
    await page.goto("session?name=long")
    await page.get_by_role("link", name="Later operations").click()
    await says(page, "Operations 201 to 201 of 201")
    await expect(page.get_by_role("group", name="Operations")).to_contain_text("the last")

    await page.get_by_label("Decision").fill("150")
    await press(page, "Go")
    step = page.locator("[aria-current=step]")
    await expect(step.get_by_title("Step back")).to_have_text("150")
    await expect(step).to_be_in_viewport()
    await page.get_by_role("link", name="← Back").click()
    await expect(step.get_by_title("Step back")).to_have_text("149")
    await expect(step).to_be_in_viewport()


async def test_a_name_of_250_characters_breaks_no_table(desk):
    name, page = "n" * 250, await desk.human()
    async with desk.client.task(name, agent="support") as run:
        await run.step(name).call("get_order", order_id="A1")
    await once_indexed(page, "trust/drift", name)
    overflow = "all => all.filter(it => it.scrollWidth > it.clientWidth).map(it => it.ariaLabel)"
    for path in "trust/drift", "sessions?q=nnn", f"session?name={name}":
        await page.goto(path)
        await says(page, name)
        assert await page.locator("html, .scroll, .panel").evaluate_all(overflow) == [], path


async def test_times_can_be_local_and_the_choice_is_remembered(desk):
    page = await desk.human()
    devtools = await page.context.new_cdp_session(page)
    await devtools.send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Kolkata"})
    await once_indexed(page, "trust?span=half", "8 runs")
    week = page.locator("section", has_text="veteran").locator("time").first
    await expect(week).to_have_text(re.compile(r" 00:00 UTC$"))
    await press(page, "UTC times")
    await page.reload()
    await expect(week).to_have_text(re.compile(r" 05:30 GMT\+5:30$"))


async def test_an_empty_list_says_what_to_do(desk):
    page = await desk.human("newcomer", sessions=["unused-*"])
    await page.goto("sessions?q=nothing")
    await page.get_by_role("link", name="Show all sessions").click()
    await says(page, "ask an admin for a wider key")
