"""A page says what happened, and never shows an old state as the present one."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from playwright.async_api import expect

import remit
from tests.web.pages.plant import POLICY, VOUCHERS, once_indexed
from tests.web.support import one_loop, press, says

pytestmark = one_loop


async def test_the_agents_page_shows_each_week_of_a_long_history(desk):
    page = await desk.human()
    await once_indexed(page, "trust?span=half", "8 runs")
    veteran = page.locator("section", has_text="veteran")
    await expect(veteran).to_contain_text("75% 6 of 8 writes")
    await expect(veteran).to_contain_text("7 of 8 verdicts")
    await veteran.get_by_text("The figures").click()
    today = datetime.now(UTC).date()

    def monday(weeks):
        return f"{today - timedelta(days=today.weekday(), weeks=weeks)} 00:00 UTC"

    rows = [row.split("\t")[:4] for row in await veteran.locator("tbody tr").all_inner_texts()]
    assert rows == [
        [monday(1), "2", "100%", "100%"],
        [monday(3), "4", "75%", "100%"],
        [monday(5), "2", "50%", "50%"],
    ]
    await page.get_by_role("link", name="30 days").click()
    await expect(veteran).to_contain_text("6 runs")


async def test_an_open_page_follows_another_operators_halt_with_who_and_when(desk):
    page, kim = await desk.human(), desk.client.human("kim")
    await page.goto("operations")
    await page.get_by_label("Reason").fill("half typed")
    await kim.halt(tool="voucher", reason="Audit")
    when = r"\d{4}-\d\d-\d\d \d\d:\d\d UTC"
    await says(page, re.compile(f"tool voucher was halted by kim at {when}: Audit"))
    await says(page, "Halted: tool voucher.")
    await desk.client.human("lee").resume(tool="voucher")
    await says(page, re.compile(f"tool voucher was resumed by lee at {when}"))
    await says(page, "Halt switch Running")
    await expect(page.get_by_text("Halted:")).to_be_hidden()
    await expect(page.get_by_label("Reason")).to_have_value("half typed")


async def test_each_line_of_a_timeline_names_its_call_and_an_undo_is_shown(desk):
    async with desk.client.task("three", agent="support") as run:
        held = {it: await run.step(it).submit("refund", order_id="A2", cents=9_000) for it in "abc"}
        await desk.client.human("lead").approve("three", held["b"].key, held["b"].binding)
        await run.step("b").call("refund", order_id="A2", cents=9_000)
    page = await desk.human()
    await page.goto("session?name=three")
    for verb in "Approved", "Sending", "Executed":
        line = page.locator(".line", has=page.get_by_text(verb, exact=True))
        await expect(line.locator(".call")).to_have_text("b")

    undo_key = await desk.client.human("lead").undo("three", held["b"].key)
    await desk.ask("catch_up")
    await desk.ended(await desk.ask("operation", undo_key), "executed")
    await page.get_by_role("link", name="Show the session as it is now").click()
    await expect(page.get_by_role("group", name="Operations")).to_contain_text("Executed Undone")
    await page.goto(f"why?key={held['b'].key}")
    await expect(page.locator("h1")).to_have_text("Refund Executed Undone")
    await expect(page.locator(".graph")).to_contain_text(re.compile(r"undone by\s+refund.undo"))
    await expect(page.locator(".graph")).to_contain_text(re.compile(r"asked for by\s+human:lead"))


async def test_calls_that_a_limit_denied_count_as_neither_unattended_nor_allowed(desk):
    for number in range(4):
        async with desk.client.task(f"gift-{number}", agent="giver") as run:
            with suppress(remit.Denied):
                await run.step("give").call("voucher", code=f"V{number}")
    assert [code for code, *_ in desk.bank.paid if code.startswith("V")] == ["V0"]
    page = await desk.human()
    await once_indexed(page, "trust?span=hour", "1 of 1 writes", "4 runs", within="giver")

    await page.goto("trust/policy")
    both = 'context.approvals.contains("legal") && context.approvals.contains("finance")'
    await page.get_by_label("Draft policy").fill(
        POLICY.replace(VOUCHERS, f"{VOUCHERS} when {{ {both} }}")
    )
    await press(page, "What if?")
    await says(page, "Allowed → Held for finance and legal by rule vouchers: 1 call")
    await says(page, "Denied → Held for finance and legal by rule vouchers: 3 calls")


async def test_cohorts_that_are_too_small_are_not_called_alike(desk, monkeypatch):
    page = await desk.human()
    cohorts = "trust/drift?a=session=week-1-*&b=session=week-5-*"
    await once_indexed(page, cohorts, "2 runs against 2")
    await says(page, "Too few runs to tell")
    await says(page, "no difference could be told from chance")
    await expect(page.get_by_text("No difference beyond chance")).to_be_hidden()

    monkeypatch.setattr("remit.insight.trust.MAX_RUNS", 3)
    await page.goto("trust/drift?a=session=week-3-*&b=session=week-5-*")
    await says(page, "3 runs against 2")
    await says(page, re.compile(r"Left out, past the limit of [\d,]+ a side: 1 run\."))


async def test_a_rebuild_ends_with_both_digests(desk):
    page = await desk.human()
    await desk.ask("catch_up")
    (before,) = (it.active.digest[:12] for it in await desk.ask("status") if it.name == "gauges")
    await page.goto("operations")
    await press(page, "Rebuild gauges")
    await says(page, f"gauges ended with digest {before}, and the old build had {before}.")
    await says(page, "They match")
