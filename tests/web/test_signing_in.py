import asyncio
import re

from playwright.async_api import expect

from remit.console.web.links import one_time_link
from remit.console.web.site import ROUTERS
from tests.web.support import one_loop, open_card, press, says, sign_in

pytestmark = one_loop

WAYS_IN = {"/sign-in", "/sign-in/link", "/sign-in/oidc", "/sign-in/oidc/back"}


async def through_the_provider(office, account, path="inbox"):
    page = await office.stranger()
    await page.goto(path)
    await page.get_by_role("link", name="Sign in with your organisation").click()
    await press(page, account)
    return page


async def test_a_group_at_the_provider_gives_its_role_until_sign_out(office):
    item = await office.refund()
    page = await through_the_provider(office, "finance", f"inbox?key={item.key}")
    await press(page, "Approve")
    [approval] = (await office.ended(item, "executed")).approvals
    assert (approval.by, approval.role) == ("human:finance@example.com", "supervisor")
    await page.goto("operations")
    await says(page, "Only an operator can halt")

    copied = await page.context.cookies()
    await press(page, "Sign out")
    await says(page, "You are signed out")
    await page.context.add_cookies(copied)
    await page.goto("inbox")
    await expect(page).to_have_url(re.compile("/sign-in$"))
    await says(await through_the_provider(office, "namesake"), "belongs to another account")


async def test_an_account_with_no_role_or_no_verified_address_stays_out(office):
    await says(await through_the_provider(office, "visitor"), "None of your groups has a role")
    await says(await through_the_provider(office, "unverified"), "has not verified your email")


async def test_a_copied_cookie_ends_at_sign_out_and_the_key_signs_in_again(office):
    key, page = await office.key("sam"), await office.stranger()
    await sign_in(page, key.token)
    await says(page, "Inbox")
    thief = await office.stranger()
    await thief.context.add_cookies(copied := await page.context.cookies())
    await thief.goto("sessions")
    await expect(thief).to_have_url(re.compile("/sessions$"))

    await press(page, "Sign out")
    await says(page, "You are signed out")
    await sign_in(page, key.token)
    await says(page, "Inbox")
    await thief.context.add_cookies(copied)
    await thief.goto("sessions")
    await expect(thief).to_have_url(re.compile("/sign-in$"))


async def test_an_agents_key_is_refused(office):
    page = await office.stranger()
    await sign_in(page, (await office.client.governor.issue("agent:sly")).token)
    await says(page, "Only humans sign in here")
    await page.goto("inbox")
    await expect(page).to_have_url(re.compile("/sign-in$"))


async def test_a_link_signs_in_once(office):
    link = one_time_link(office.address, office.client.settings.home, "human:dev")
    (first, _), (second, _) = await office.http(), await office.http()
    assert [(await it.get(link)).status_code for it in (first, second)] == [303, 403]
    assert [(await it.get("/inbox")).status_code for it in (first, second)] == [200, 303]


async def test_a_revoked_key_approves_nothing_and_its_visit_ends_within_a_second(office):
    item = await office.refund()
    http, token = await office.http(key := await office.key("leaver"))
    assert (await http.get("/sessions")).status_code == 200
    await office.client.human("admin").revoke(key.id)
    form = {"csrf": token, "answer": "approve", "item": f"{item.key}:{item.operation.binding}"}
    await http.post("/inbox/answer", data=form)
    await asyncio.sleep(1)  # the service may hear of the revocation later than this client did
    assert (await http.get("/sessions")).headers["location"] == "/console/sign-in"

    await office.client.human("lead").reject(item.session, item.key, "Too much.")
    assert ((await office.ended(item, "rejected")).approvals, office.paid(item)) == ((), [])


async def test_no_route_but_the_ways_in_is_open_and_no_form_works_from_elsewhere(office):
    (stranger, token), (human, own) = (
        await office.http(),
        await office.http(await office.key("sam")),
    )
    routes = [(verb, it.path) for each in ROUTERS for it in each.routes for verb in it.methods]
    assert len(routes) > 20
    for verb, path in routes:
        if path not in WAYS_IN:
            answer = await stranger.request(verb, path, data={"csrf": token})
            assert (answer.status_code, answer.headers["location"]) == (303, "/console/sign-in")
            assert "default-src 'none'" in answer.headers["content-security-policy"]
        if verb == "POST":
            elsewhere = {"Sec-Fetch-Site": "same-site"}
            for sent, headers in (("", {}), (token, {}), (own, elsewhere)):
                answer = await human.post(path, data={"csrf": sent}, headers=headers)
                assert (answer.status_code, "not from this visit" in answer.text) == (403, True)
    assert (await human.get(f"{office.address}/v1/me")).status_code == 401


async def test_a_key_for_some_sessions_sees_no_others(office):
    ours, theirs = await office.refund(name="north-1"), await office.refund(name="south-1")
    http, token = await office.http(await office.key("north", sessions=["north-*"]))
    for path in ("/inbox", "/sessions", f"/inbox/review?key={ours.key}&key={theirs.key}"):
        text = (await http.get(path)).text
        assert ("north-1" in text, "south-1" in text) == (True, False), path
    for path in ("/session?name=south-1", f"/why?key={theirs.key}"):
        assert (await http.get(path)).status_code == 404
    assert (await http.get("/trust")).status_code == 403
    page = (await http.get("/operations")).text
    assert "its use is not shown" in page and "What to halt" not in page
    rebuild = await http.post("/operations/rebuild", data={"csrf": token, "view": "inbox"})
    assert rebuild.status_code == 403
    form = {"csrf": token, "answer": "approve", "item": f"{theirs.key}:{theirs.operation.binding}"}
    told = (await http.post("/inbox/answer", data=form, follow_redirects=True)).text
    assert ("Nothing was done" in told, "south-1" in told) == (True, False)


async def test_nobody_is_offered_their_own_proposal(office):
    item, page = await office.refund(on_behalf_of="Kim"), await office.human("kim")
    await open_card(page, item)
    await says(page, "someone else must approve it")
    await says(page, "for Kim Unverified")
    await expect(page.get_by_role("button", name="Approve")).to_have_count(0)
