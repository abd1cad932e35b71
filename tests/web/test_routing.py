from datetime import UTC, datetime, timedelta

import httpx

from remit.outbox.connectors.letters import link_to
from tests.web.support import one_loop, outcome, press, says

pytestmark = one_loop


async def test_a_stand_in_follows_a_notice_through_sign_in_and_the_card_says_who_is_left(office):
    item = await office.propose("transfer", asker="ann")
    ann, bob = await office.key("ann", ["supervisor"]), await office.key("bob", ["supervisor"])
    absence = {"stand_in": "tia", "until": (datetime.now(UTC) + timedelta(days=1)).isoformat()}
    async with httpx.AsyncClient(base_url=office.address, trust_env=False, timeout=60) as http:
        signed = {"Authorization": f"Bearer {bob.token}"}
        assert (await http.post("/v1/away", json=absence, headers=signed)).status_code == 204

    async def following_the_link(key):
        page = await office.stranger()
        await page.goto(link_to(office.address, {"kind": "pending", "key": item.key}))
        await page.get_by_label("Your key").fill(key.token)
        await press(page, "Sign in with a key")
        return page

    page = await following_the_link(await office.key("tia", []))
    await says(page, "needs 2 of supervisor, but not ann; finance may answer for supervisor from")
    await says(page, "tia stands in for bob until")
    await press(page, "Approve")
    await outcome(page, "It still needs supervisor, but not ann;")

    page = await following_the_link(ann)
    await says(page, "Approved by tia as supervisor, standing in for human:bob")
    await says(page, "You cannot approve it: the call names you.")
