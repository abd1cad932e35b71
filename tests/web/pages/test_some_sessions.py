"""A key for some sessions learns nothing of others, in the console or through the API."""

import asyncio
import base64
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest_asyncio
from playwright.async_api import expect

from tests.web.support import one_loop, says

pytestmark = one_loop

OURS = 52  # a page, and two more


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def keys(plant):
    """The key of each session's waiting refund. Between and after ours lie 125 hidden ones."""

    async def propose(name):
        async with plant.client.task(name, agent=name.partition("-")[0]) as run:
            return name, (await run.step("refund").submit("refund", order_id="A2", cents=8_765)).key

    batches = (
        ["acme-0", "acme-1"],
        [f"hidden-{n}" for n in range(60)],
        [f"acme-{n}" for n in range(2, OURS)],
        [f"hidden-{n}" for n in range(60, 125)],
    )
    return dict([it for names in batches for it in await asyncio.gather(*map(propose, names))])


async def test_pages_are_full_and_no_link_or_count_betrays_another_session(keys, desk):
    await desk.ask("catch_up")
    page = await desk.human("acme", sessions=["acme-*"])
    for path, onward in ("sessions", "Next page"), ("inbox", "Newer"):
        await page.goto(path)
        await expect(page.locator("[data-row]")).to_have_count(50)
        assert "hidden-" not in await page.content()
        link = page.get_by_role("link", name=onward)
        (cursor,) = parse_qs(urlsplit(await link.get_attribute("href")).query)["after"]
        named = base64.urlsafe_b64decode(cursor).decode()
        assert any(named.endswith((name, key)) for name, key in keys.items() if "acme" in name)
        await link.click()
        await expect(page.locator("[data-row]")).to_have_count(2)
        await expect(link).to_be_hidden()


async def test_the_start_of_a_key_is_matched_among_its_own_operations_only(keys, desk):
    page = await desk.human("one", sessions=["acme-7"])
    await page.goto(f"why?key={keys['acme-7'][0]}")
    await says(page, "of acme-7")
    theirs = next(key for key in keys.values() if key[0] != keys["acme-7"][0])
    for start in theirs[0], theirs:
        await page.goto(f"why?key={start}")
        await says(page, "There is no such operation that you may see")


async def test_operations_shows_no_figure_or_reason_from_other_sessions(desk):
    page, kim = await desk.human("acme", sessions=["acme-*"]), desk.client.human("kim")
    await kim.halt(agent="hidden", reason="hidden-7 was overpaid")
    await page.goto("operations")
    await says(page, "so its use is not shown")
    await says(page, "was halted by kim")
    text = await page.locator("main").inner_text()
    await kim.resume(agent="hidden")
    assert not any(it in text for it in (" used", "refused", "Decisions", "overpaid"))


async def test_the_apis_pages_are_full_and_end_with_the_last_that_may_be_seen(keys, desk):
    key = await desk.key("acme", sessions=["acme-*"])
    headers = {"Authorization": f"Bearer {key.token}"}
    async with httpx.AsyncClient(base_url=desk.address, headers=headers, trust_env=False) as api:
        for path in "/v1/sessions", "/v1/inbox":
            first = (await api.get(path, timeout=60)).json()
            second = (await api.get(path, params={"after": first["next"]}, timeout=60)).json()
            assert (len(first["items"]), len(second["items"]), second["next"]) == (50, 2, None)
        searched = await api.get("/v1/sessions", params={"prefix": "hid", "limit": 1}, timeout=60)
        assert searched.json() == {"items": [], "next": None}
