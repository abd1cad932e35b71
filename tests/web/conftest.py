import os
import shutil
from contextlib import AsyncExitStack

import pytest
import pytest_asyncio
from oidc_provider_mock import User, run_server_in_thread
from playwright.async_api import async_playwright, expect

import remit
from remit.schemas.control import Limit
from tests.api.support import served_on_kafka
from tests.bank import Bank, bank_app
from tests.cluster import fresh_settings
from tests.web import desk
from tests.web.support import PATIENCE_MS, Office

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # Each window's own toolbar costs more than a test. This list replaces Playwright's.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,"
    "PreloadTopChromeWebUI,InitialWebUI,SpareRendererForSitePerProcess,"
    "MediaRouter,DialMediaRouteProvider,OptimizationHints,Translate,HttpsUpgrades,PaintHolding",
    # The mock provider's own page names a stylesheet on another host.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]
ACCOUNTS = {
    "finance": {"email": "Finance@example.com", "email_verified": True, "groups": ["finance"]},
    "visitor": {"email": "visitor@example.com", "email_verified": True, "groups": ["guests"]},
    "unverified": {"email": "other@example.com", "groups": ["finance"]},
    "namesake": {"email": "finance@example.com", "email_verified": True, "groups": ["finance"]},
}


@pytest.fixture(scope="package")
def issuer():
    users = [User(sub=sub, claims=claims) for sub, claims in ACCOUNTS.items()]
    with run_server_in_thread(user_claims=users) as server:
        yield f"http://localhost:{server.server_port}"


def app_of(bank):
    limits = [Limit("daily-refunds", 10**9, sum="cents", per="day")]
    app = bank_app(bank, probe=False, timeout=3, limits=limits)

    desk.add_tools(app, bank)

    @app.tools["refund"].undo
    async def take_back(op: remit.Operation, /, order_id: str, cents: int) -> None:
        await bank.pay(op.key, order_id, -cents)

    @app.read(untrusted=True)
    async def echo(text: str) -> dict[str, str]:
        return {text: text}

    @app.verifier
    async def trusting(claim: remit.Claim) -> remit.Verdict:
        return remit.Verdict(True, evidence={"receipts": len(claim.receipts)})

    return app


@pytest_asyncio.fixture(scope="package", loop_scope="session")
async def building(kafka, redis_url, issuer, tmp_path_factory):
    chromium = os.environ.get("REMIT_TEST_CHROMIUM") or shutil.which("chromium")
    if not chromium:
        pytest.skip("put chromium on PATH, or name a browser in REMIT_TEST_CHROMIUM")
    oidc = {
        "issuer": issuer,
        "client_id": "remit",
        "client_secret": "x",
        "roles": "finance=supervisor",
    }
    more = {f"oidc_{name}": value for name, value in oidc.items()}
    settings, bank = (
        fresh_settings(kafka, redis_url, tmp_path_factory.mktemp("web"), **more),
        Bank(),
    )
    expect.set_options(timeout=PATIENCE_MS)
    async with (
        served_on_kafka(app_of(bank), settings) as api,
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=chromium, args=FLAGS) as browser,
    ):
        yield api, bank, browser


@pytest_asyncio.fixture(loop_scope="session")
async def office(building):
    async with AsyncExitStack() as stack:
        office = Office(*building, stack)
        yield office
    assert office.complaints == []
