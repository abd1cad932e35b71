"""The example on real Kafka and Redis, with its provider as a process that sends real webhooks."""

import logging
import os
import re
import sys
from datetime import UTC, datetime, timedelta

import httpx

import remit
from remit.infra.process import Child
from tests.cluster import ROOT, eventually, running
from tests.payables.office import SECRET, edition


def any_hour(text):
    """The real clock may say Sunday, so this edition is open always, and waits 3 s, not 48 h."""
    text = re.sub(r'\["sat".*?>= 17', "context.local.hour > 23", text, flags=re.DOTALL)
    return text.replace('"48h"', '"3s"')


async def test_a_payment_waits_bounces_is_made_again_and_is_then_announced(
    settings, tmp_path, monkeypatch, caplog
):
    async def acme():
        return (await http.get("/vendors/acme")).json()

    async def asked(kind):
        async def found():
            return [it for it in (await views.inbox()).items if it.kind == kind]

        [item] = await eventually(found)
        return item

    async def paid_again():
        return len((await acme())["payments"]) == 2

    async def mailed():
        return list((await acme())["remittances"].values())

    caplog.set_level(logging.INFO, "remit.callbacks")
    monkeypatch.setenv("PROVIDER_SECRET", SECRET)
    settings = settings.model_copy(update={"callback_port": 0})
    app, roles = edition(tmp_path / "app", any_hour), ("decider", "outbox", "projector")
    async with running(app, settings, roles) as client, remit.Views(settings) as views:
        await views.catch_up()
        (port,) = (it.args[1] for it in caplog.records if it.name == "remit.callbacks")
        webhook = f"http://127.0.0.1:{port}/callbacks/from_provider"
        options = ["--port", "0", "--delay", "0.2", "--webhook", webhook]
        command = [sys.executable, "-m", "examples.payables.provider", *options]
        provider = Child("provider", command, tmp_path, cwd=ROOT, env=dict(os.environ))
        provider.start()
        try:
            url = (await eventually(lambda: re.search(r"http://[\d.:]+", provider.output())))[0]
            monkeypatch.setenv("PROVIDER_URL", url)
            async with httpx.AsyncClient(base_url=url, trust_env=False) as http:
                bill = {"owed": "750.10", "requested_by": "ann"}
                await http.put("/vendors/acme/bills/A1", json=bill)
                await http.put("/vendors/acme/account", json={"account": "closed"})
                bill = {"vendor": "acme", "invoice": "A1", "amount": "750.10"}
                await client.human().assign("A1", agent="clerk", input=bill)
                stopped = await asked("stopped")
                assert await mailed() == []

                async with client.task("bank", agent="assistant") as run:
                    step = run.step("change")
                    held = await step.submit("change_bank", vendor="acme", account="second")
                    before = datetime.now(UTC)
                    await client.human("bob").approve("bank", held.key, held.binding)
                    await step.call("change_bank", vendor="acme", account="second")
                await client.human().extend(
                    stopped.session, stopped.stop.task, agent="clerk", note="Yes."
                )
                await eventually(paid_again)
                assert datetime.now(UTC) - before >= timedelta(seconds=3)

                assert await eventually(mailed) == ["A1"]
                payments = (await acme())["payments"].values()
                assert [(it["account"], it["amount"], it["state"]) for it in payments] == [
                    ("closed", "750.10", "returned"),
                    ("second", "750.10", "settled"),
                ]
        finally:
            provider.kill()
