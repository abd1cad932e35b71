"""Closing a session, as an operator and an agent see it, on real Kafka."""

import shutil

import pytest

import remit
import remit.testing
from tests.audit.verbs import cli
from tests.bank import Bank, bank_app
from tests.cluster import running


async def refund(client, session):
    async with client.task(session, agent="support") as run:
        return await run.step("refund").submit("refund", order_id="A1", cents=5)


async def test_a_closed_session_repeats_nothing_even_for_a_decider_on_an_empty_disk(settings):
    app = bank_app(bank := Bank(), once_per="order_id")
    async with running(app, settings) as client:
        async with client.task("ticket", agent="support") as run:
            await run.step("refund").call("refund", order_id="A1", cents=5)
        assert "no task has run" in await cli(settings, "close", "tikcet", code=1)
        assert await cli(settings, "close", "ticket") == "Closed ticket.\n"
    shutil.rmtree(settings.home / "decider")
    async with running(app, settings) as client:
        with pytest.raises(remit.RefusalError, match="session_closed"):
            await refund(client, "ticket")
        with pytest.raises(remit.Denied, match="once"):
            async with client.task("again", agent="support") as run:
                await run.step("refund").call("refund", order_id="A1", cents=5)
    assert bank.amounts == [5]
    assert (await cli(settings, "verify", "--json"))["ok"]


async def test_an_apps_idle_sessions_close(tmp_path):
    (policy := tmp_path / "shop.cedar").write_text("permit (principal, action, resource);")
    app = remit.App("shop", policy=policy, close_after=90 * 86_400)

    @app.read
    async def price(sku: str) -> int:
        return 7

    async def ask(client):
        async with client.task("ticket", agent="support") as run:
            return await run.step("price").call(price, sku="a")

    async with remit.testing.runtime(app) as runtime:
        for _ in range(2):
            assert await ask(runtime.client) == 7
            await runtime.advance(89 * 86_400)
        await runtime.advance(11 * 86_400)
        with pytest.raises(remit.RefusalError, match="new work needs a new session"):
            await ask(runtime.client)


def test_a_number_of_days_is_not_taken_for_seconds():
    with pytest.raises(remit.RemitError, match="close_after is in seconds"):
        remit.App("shop", policy="shop.cedar", close_after=365)
