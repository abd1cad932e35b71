"""From making a passkey to an outsider's check, with Chromium's virtual authenticator."""

import asyncio
import os
import subprocess
import sys

from playwright.async_api import expect

from remit.insight.audit.faults import Report
from remit.insight.audit.passkeys import signed_in_log
from remit.insight.audit.sources import Cluster
from remit.policy.control.passkeys import from_text
from tests.web.support import one_loop, open_card, outcome, press, says, sign_in

pytestmark = one_loop

SIGNED = """
@id("signed") forbid (principal, action == Action::"refund", resource)
when { context.approved_without_passkey };
"""
DEVICE = {
    "protocol": "ctap2",
    "transport": "internal",
    "hasResidentKey": True,
    "hasUserVerification": True,
    "isUserVerified": True,
}


async def remit(*words, **env):
    bare = {name: it for name, it in os.environ.items() if not name.startswith("REMIT_")}
    command = [sys.executable, "-c", "from remit.cli import main; main()", *map(str, words)]
    done = await asyncio.to_thread(
        subprocess.run, command, env=bare | env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


async def test_a_human_signs_a_call_and_an_edit_and_an_outsider_checks_it(office, tmp_path):
    settings, admin = office.client.settings, office.client.human("admin")
    inside = {
        "REMIT_KAFKA": settings.kafka,
        "REMIT_NAMESPACE": settings.namespace,
        "REMIT_HOME": str(settings.home),
        "REMIT_BLOBS": settings.blobs_url,
        "REMIT_ROOT_SECRET": settings.root_secret.get_secret_value(),
    }
    named = office.address.replace("127.0.0.1", "localhost")
    page = await office.stranger(base_url=f"{named}/console/")
    tools = await page.context.new_cdp_session(page)
    await tools.send("WebAuthn.enable")
    device = await tools.send("WebAuthn.addVirtualAuthenticator", {"options": DEVICE})
    await sign_in(page, (await office.key("pia")).token)
    await page.get_by_role("link", name="pia").click()
    await press(page, "Make a passkey")
    _, *enrol = (await page.locator("#enrol").inner_text()).split()
    boss = await office.key("boss", roles=("admin",))
    assert "human:pia" in await remit(*enrol, **inside, REMIT_KEY=boss.token)

    await admin.stage((await office.client.governor.control()).policy.source + SIGNED, percent=100)
    try:
        whole, cut = (
            await office.refund(9_000, subject="pia's customer"),
            await office.refund(9_500),
        )
        await page.goto(f"inbox/review?key={whole.key}&key={cut.key}")
        await press(page, "Approve ticked")
        await says(page, "needs a passkey")

        await open_card(page, whole)
        await tools.send("WebAuthn.setUserVerified", device | {"isUserVerified": False})
        await press(page, "Approve with a passkey")
        await expect(page.get_by_role("alert")).to_contain_text("The passkey was not used")
        assert office.paid(whole) == office.paid(cut) == []
        await tools.send("WebAuthn.setUserVerified", device | {"isUserVerified": True})
        await press(page, "Approve with a passkey")
        await outcome(page, "Done")

        await open_card(page, cut, "Edit")
        await page.get_by_label("Amount").fill("70")
        await press(page, "Check the edit")
        await press(page, "Approve with a passkey")
        await outcome(page, "Done")
    finally:
        await admin.roll_back()
    assert (office.paid(whole), office.paid(cut)) == ([9_000], [7_000])

    bundle = tmp_path / "bundle.json"
    await remit("export", cut.session, "--output", bundle, **inside)
    key = (await remit("export", "--public-key", **inside)).strip()
    told = await remit("verify", bundle, "--key", key, "--passkey", enrol[-1])
    assert "cents=7000" in told and "What was displayed" in told

    log = await asyncio.to_thread(Cluster, settings)
    found = await asyncio.to_thread(signed_in_log, log, [from_text(enrol[-1])], Report(""))
    assert {it.key: it.args["cents"] for it in found} == {whole.key: 9_000, cut.key: 7_000}
