"""Two replicas of the console and npm's `oidc-provider`, each behind TLS, as `front.mjs` has it."""

import asyncio
import re
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import pytest
import pytest_asyncio
import trustme
from playwright.async_api import expect
from pydantic import SecretStr

from remit.console.api.briefed import connect_service
from remit.console.service import http_service, listening
from tests.bank import Bank, bank_app
from tests.cluster import eventually
from tests.npm import installed
from tests.web.support import one_loop, open_card, outcome, press, says, sign_in

pytestmark = one_loop


@asynccontextmanager
async def front(pem):
    packages = await asyncio.to_thread(installed, "oidc-provider", "8.8.1")
    script, pipe = Path(__file__).with_name("front.mjs"), asyncio.subprocess.PIPE
    node = await asyncio.create_subprocess_exec(
        "node", script, packages, pem, stdin=pipe, stdout=pipe
    )
    try:
        yield node
    finally:
        node.stdin.close()
        await node.wait()


async def said(node, word):
    async for line in node.stdout:
        if line.startswith(word.encode()):
            return line.decode().split()[1:]
    raise AssertionError(f"front.mjs ended before it said: {word}")


@asynccontextmanager
async def replica(settings):
    async with (
        connect_service(settings, asyncio.Event()) as client,
        http_service(bank_app(Bank()), client, asyncio.Event()) as service,
        listening(service, "127.0.0.1", 0) as address,
    ):
        yield address


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def deployed(building, tmp_path_factory):
    """The options of a browser that comes by the proxy."""
    folder, authority = tmp_path_factory.mktemp("deployed"), trustme.CA()
    certificate = authority.issue_cert("localhost", "127.0.0.1")
    certificate.private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    authority.cert_pem.write_to_path(folder / "authority.pem")
    async with AsyncExitStack() as stack:
        environment = stack.enter_context(pytest.MonkeyPatch.context())
        environment.setenv("SSL_CERT_FILE", str(folder / "authority.pem"))
        environment.setenv("no_proxy", "localhost")
        node = await stack.enter_async_context(front(folder / "server.pem"))
        console, issuer = await said(node, "addresses")
        shared = {
            "console_url": console,
            "oidc_issuer": issuer,
            "oidc_client_secret": SecretStr("secret"),
            "oidc_scopes": "openid email groups",
        }
        settings, replicas = building[0].client.settings, []
        roles = [pair.partition("=")[2] for pair in settings.oidc_roles.split(",")]
        key = await building[0].client.governor.issue("system:http", signs_in=roles)
        # As in the middle of a rolling change: one has the root secret, and one a key of its own.
        for home, token in (("first", None), ("second", SecretStr(key.token))):
            own = settings.model_copy(update=shared | {"home": folder / home, "http_key": token})
            replicas.append(await stack.enter_async_context(replica(own)))
        node.stdin.write(f"{' '.join(replicas)}\n".encode())
        await said(node, "ready")
        yield {"base_url": f"{console}/console/", "ignore_https_errors": True}


async def through_the_provider(page, account, path="inbox"):
    await page.goto(path)
    await page.get_by_role("link", name="Sign in with your organisation").click()
    await page.locator("[name=login]").fill(account)
    await page.locator("[name=password]").fill("any")
    await press(page, "Sign-in")
    await press(page, "Continue")


async def signing_out_ends_a_copy_of_the_cookie(page):
    copied = await page.context.cookies()
    await press(page, "Sign out")
    await page.wait_for_url(re.compile("/sign-in$"))

    async def is_turned_away():  # the other replica hears of it within a second
        await page.context.add_cookies(copied)
        await page.goto("sessions")
        return page.url.endswith("/sign-in")

    await eventually(is_turned_away)


async def test_groups_that_only_userinfo_gives_become_roles(office, deployed):
    item, page = await office.refund(), await office.stranger(**deployed)
    await through_the_provider(page, "finance", f"inbox?key={item.key}")
    await press(page, "Approve")
    await outcome(page, "Done")
    [approval] = (await office.ended(item, "executed")).approvals
    assert (approval.by, approval.role) == ("human:finance@example.org", "supervisor")
    [cookie] = await page.context.cookies(deployed["base_url"])
    assert cookie["secure"] and cookie["httpOnly"]
    await signing_out_ends_a_copy_of_the_cookie(page)


async def test_an_account_whose_groups_have_no_role_stays_out(office, deployed):
    await through_the_provider(page := await office.stranger(**deployed), "guests")
    await says(page, "None of your groups has a role")


async def test_what_one_replica_shows_the_other_answers_and_signs_out(office, deployed):
    item, page = await office.refund(), await office.stranger(**deployed)
    await sign_in(page, (await office.key("sam")).token)
    await expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    await open_card(page, item, "Edit")
    await page.get_by_label("Amount").fill("60")
    await press(page, "Check the edit")
    await press(page, "Approve as edited")
    await outcome(page, "Done")
    assert office.paid(item) == [6_000]
    await signing_out_ends_a_copy_of_the_cookie(page)
