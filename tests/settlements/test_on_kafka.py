"""Callbacks over a real port, through real Kafka and Redis, and what an operator then sees."""

import asyncio
import logging
import sys

import httpx

import remit
from tests.cluster import environment, eventually, running
from tests.settlements.bank import returned, settled

INVOICE = {"invoice": "A1", "cents": 500}


async def test_a_payment_is_confirmed_bounced_and_made_again(page, bank, settings, caplog):
    async def cli(*words):
        command = sys.executable, "-m", "remit", *words
        child = await asyncio.create_subprocess_exec(*command, env=environment(settings), stdout=-1)
        printed = (await child.communicate())[0].decode()
        assert child.returncode == 0, printed
        return printed

    async def post(event, secret=None):
        body, headers = bank.signed(event, secret)
        return (await http.post(url, content=body, headers=headers)).status_code

    caplog.set_level(logging.INFO, "remit.callbacks")
    settings = settings.model_copy(update={"callback_port": 0})
    async with (
        running(page["app"], settings, ("decider", "outbox", "projector")) as client,
        httpx.AsyncClient(timeout=60, trust_env=False) as http,
        client.task("t", agent="ap") as run,
    ):
        (port,) = (it.args[1] for it in caplog.records if it.name == "remit.callbacks")
        url = f"http://127.0.0.1:{port}/callbacks/from_bank"
        paying = asyncio.create_task(run.step("pay").call(page["pay"], **INVOICE))
        (key,) = await eventually(lambda: bank.payments)
        assert await post(settled(key), "whsec_" + "A" * 32) == 401
        assert not paying.done()
        assert await post(settled(key)) == 200
        assert await paying == {"id": "p1"}

        assert [await post(returned(key)), await post(settled(key))] == [200, 200]
        assert "BOUNCED after its agent was told" in await cli("inbox")

        paying = asyncio.create_task(run.step("again").call(page["pay"], **INVOICE))
        await eventually(lambda: len(bank.payments) == 2)
        async with remit.Views(settings) as views:

            async def is_accepted():
                op = await views.operation(bank.payments[1])
                return op and op.status == "accepted"

            await eventually(is_accepted)
        said = await cli("resolve", bank.payments[1][:8], "--confirmed", "--as", "admin")
        assert ("is executed" in said, await paying) == (True, {"id": "p2"})

        bank.states["p3"] = "settled"  # which only a poll finds
        polled = run.step("other").call(page["pay"], invoice="A2", cents=1)
        assert await asyncio.wait_for(polled, 120) == {"id": "p3"}
        await cli("verify")
    assert len(bank.payments) == 3
