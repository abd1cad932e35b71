from contextlib import suppress
from urllib.parse import urlencode

from axe_playwright_python.async_playwright import Axe
from playwright.async_api import expect

import remit
from remit.console.web.chain import first_break
from remit.schemas.partitions import PARTITION, ReportBreaker
from tests.bank import Order
from tests.cluster import eventually
from tests.web.support import one_loop, open_card, press, says

pytestmark = one_loop

MARKUP = "\"'></textarea><img/src=x/onerror=alert(1)><b/id=pwned>{{7*7}}"


async def finished(office, name, cents):
    async with office.client.task(name, agent="clerk") as run:
        await run.step("refund").call("refund", order_id="A1", cents=cents)
        await run.complete("done")


async def once_indexed(page, path, text):
    async def shows():
        await page.goto(path)
        return text in await page.locator("main").inner_text()

    await eventually(shows)


async def test_a_session_is_found_stepped_back_and_explained(office):
    await finished(office, "story-1", 700)
    await office.ask("catch_up")
    page = await office.human()
    await page.goto("sessions")
    await page.get_by_role("searchbox").fill("story")
    await page.keyboard.press("Enter")
    await says(page, "1 found")
    await page.get_by_role("link", name="story-1").click()
    await says(page, "Chain intact")
    await says(page, "passed by")
    operations = page.get_by_role("group", name="Operations")
    await expect(operations).to_contain_text("Executed")
    await page.locator(".timeline li", has_text="Sending").get_by_title("Step back").click()
    await expect(operations).to_contain_text("Executing")
    await operations.get_by_role("link").click()
    await expect(page.locator(".graph .rule")).to_contain_text("small-refund")

    records, keyring = await office.ask("records", "story-1"), office.client.governor.keyring
    assert "2 does not follow" in first_break([records[0], *records[2:]], 1, keyring)


async def test_a_halt_holds_an_approved_refund_until_it_is_resumed(office):
    item, page = await office.refund(), await office.human()
    await page.goto("operations")
    await page.get_by_label("What to halt").select_option("tool:refund")
    await page.get_by_label("Reason").fill("Audit")
    await press(page, "Halt")
    await says(page, "Halted tool refund")
    await open_card(page, item)
    await press(page, "Approve")

    async def is_halted():
        return (await office.ask("operation", item.key)).halted

    await eventually(is_halted)
    assert office.paid(item) == []
    await page.goto("operations")
    await press(page, "Resume tool refund")
    await office.ended(item, "executed")
    assert office.paid(item) == [9_000]


async def test_only_an_operator_rebuilds_a_view(office):
    http, token = await office.http(await office.key("kim", roles=["supervisor"]))
    refused = await http.post("/operations/rebuild", data={"csrf": token, "view": "inbox"})
    assert refused.status_code == 403
    item, page = await office.refund(), await office.human()
    await page.goto("operations")
    await says(page, "daily-refunds")
    await press(page, "Rebuild inbox")
    await says(page, "Rebuilding inbox")

    async def has_switched():
        return any(it.name == "inbox" and it.previous for it in await office.ask("status"))

    await eventually(has_switched)
    await open_card(page, item)
    await expect(page.get_by_role("article")).to_contain_text(item.session)


async def test_trust_shows_drift_and_what_a_draft_policy_would_change(office):
    await finished(office, "drift-a", 4_001)
    await finished(office, "drift-b", 4_002)
    page = await office.human()
    await once_indexed(page, "trust/drift?a=drift-a&b=drift-b", "arguments.cents: 4002")
    await says(page, "They part here")
    await page.set_viewport_size({"width": 390, "height": 800})
    await expect(page.locator("mark", has_text="4002").first).to_be_in_viewport(ratio=1)
    await page.goto("trust")
    await expect(page.locator("section", has_text="clerk")).to_contain_text("Unattended share100%")

    await page.goto("trust/policy")
    draft = page.get_by_label("Draft policy")
    source = await draft.input_value()
    await draft.fill("permit (\n\toops")
    await press(page, "What if?")
    await expect(page.get_by_role("alert")).to_be_visible()
    await expect(draft).to_have_value("permit (\n\toops")
    await draft.fill(source.replace("<= 5000", "<= 4001"))
    await press(page, "What if?")
    await says(page, "Allowed → Held for supervisor by rule large-refund: 1 call")
    await page.get_by_label("Also prove").check()
    await draft.fill(source.replace("<= 5000", "<= 5001"))
    await press(page, "What if?")
    await says(page, "would let this go, which is held by large-refund today")
    await page.goto("trust/exposure")
    await says(page, "at most 5,000 cents")


async def hostile(office):
    """Markup wherever an agent can write. Gives the paths of the pages that show it."""
    client, text = office.client, MARKUP + "\N{RIGHT-TO-LEFT OVERRIDE}"
    office.bank.orders[text] = Order(owner=text, cents=1)
    async with client.task(MARKUP, agent="support", labels={MARKUP: MARKUP}) as run:
        await run.record(f"thought{MARKUP}", lambda: text)
        await run.step(f"echo{MARKUP}").call("echo", text=text)
        with suppress(remit.RemitError):
            await run.step("unknown").submit(MARKUP, **{MARKUP: text})
        await run.trail.note(text)
        step = run.step(MARKUP)
        await step.submit("refund", order_id=text, cents=9_000)
    await office.waiting(step.key)
    stop = await office.question(text, f"asks{MARKUP}")
    office.bank.faults.append(("after", ConnectionResetError(text)))
    lost = await office.refund(100, name=f"lost{MARKUP}")
    async with client.task(f"done{MARKUP}", agent="support") as run:
        await run.complete(text)
    await office.ask("catch_up")
    return [
        f"inbox?key={step.key}",
        f"inbox?key={stop.key}",
        f"inbox?key={lost.key}",
        "session?" + urlencode({"name": f"done{MARKUP}"}),
        f"inbox/review?key={step.key}",
        "sessions",
        "session?" + urlencode({"name": MARKUP, "everything": 1}),
        f"why?key={step.key}",
        "trust/drift?" + urlencode({"a": MARKUP, "b": stop.session}),
    ]


async def serious_findings(page):
    found = []
    for scheme, width in (("light", 1280), ("dark", 390)):
        await page.emulate_media(color_scheme=scheme)
        await page.set_viewport_size({"width": width, "height": 800})
        assert await page.evaluate("document.documentElement.scrollWidth") <= width, page.url
        violations = (await Axe().run(page)).response["violations"]
        found += [
            (page.url, scheme, it["id"], it["nodes"][0]["html"])
            for it in violations
            if it["impact"] in ("serious", "critical")
        ]
    return found


async def test_markup_from_an_agent_stays_text_and_no_page_has_a_serious_axe_finding(office):
    paths, page, stranger = await hostile(office), await office.human(), await office.stranger()
    await once_indexed(page, paths[-1], "The runs differ")
    await stranger.goto("sign-in")
    findings = await serious_findings(stranger)
    for path in (*paths, "trust", "trust/exposure", "trust/rules", "trust/policy", "operations"):
        assert (await page.goto(path)).status == 200
        text = await page.locator("main").text_content()
        assert MARKUP in text or path not in paths, path
        assert "\N{RIGHT-TO-LEFT OVERRIDE}" not in text
        assert await page.locator("main img, #pwned").count() == 0, path
        findings += await serious_findings(page)
    assert findings == []

    await page.goto("trust/policy")
    await page.get_by_label("Draft policy").fill('@id("no") forbid (principal, action, resource);')
    await press(page, "What if?")
    await says(page, MARKUP)
    assert await page.locator("main img, #pwned").count() == 0


async def test_markup_in_a_precedent_stays_text(office):
    past, page = await office.refund(7_777, name=f"past{MARKUP}"), await office.human()
    await office.client.human("lead").reject(past.session, past.key, MARKUP)
    await open_card(page, await office.refund(7_777))
    await expect(page.get_by_role("group", name="Precedents")).to_contain_text(MARKUP)
    assert await page.locator("main img, #pwned").count() == 0


async def test_a_breaker_is_shown_as_it_trips_and_recovers(office):
    page, worker = await office.human(), await office.client.identity.key("system", "worker")
    await page.goto("operations")
    for tripped, told in (True, "Tripped refund"), (False, "Recovered refund"):
        report = ReportBreaker("refund", "call", tripped)
        await office.client.link.ask(worker, f"{PARTITION}0", report)
        await says(page, told)
