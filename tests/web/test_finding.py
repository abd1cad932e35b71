from axe_playwright_python.async_playwright import Axe
from playwright.async_api import expect

from tests.web.support import one_loop, says

pytestmark = one_loop


async def test_an_operation_is_found_by_its_order_and_saved_as_csv(office):
    for name in ("found/Ticket-4711", "unseen/Ticket-4712"):
        async with office.client.task(name, agent="clerk") as run:
            await run.step("say").call("echo", text="#W0302 <b id=pwned>Größe")
    page = await office.human("finder", sessions=("found/*",))
    await page.get_by_role("link", name="Find", exact=True).click()
    await page.get_by_role("searchbox").fill("w0302")
    await page.keyboard.press("Enter")
    await says(page, "1 found")
    await expect(page.get_by_role("group", name="Operations")).to_contain_text("<b id=pwned>")
    assert (await Axe().run(page)).violations_count == 0

    async with page.expect_download() as saving:
        await page.get_by_role("link", name="CSV").click()
    _, row = (await (await saving.value).path()).read_text(encoding="utf-8-sig").splitlines()
    assert "found/Ticket-4711" in row and "Größe" in row

    await page.goto("find?q=4712")
    await says(page, "Nothing matches. Searched for 4712, among 1 operation from")
    await page.goto("find?q=4711&since=soon")
    await says(page, "'soon' is not a time")
    await expect(page.get_by_role("searchbox")).to_have_value("4711")
