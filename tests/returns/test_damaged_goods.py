"""The worked example on Kafka and Redis, then as a regression set, and under a rollout."""

import json
import re
from contextlib import nullcontext
from functools import partial

import pytest

import remit
from examples.returns import app as example
from examples.returns.agent import desk, handle
from examples.returns.shop import TICKETS, Shop
from remit.agents.loop import vectors
from remit.schemas.codec import events_of
from remit.streams import log
from tests.agents.test_memory import Words
from tests.audit.verbs import cli
from tests.cluster import environment, eventually, running
from tests.returns.replies import scripted
from tests.tasks.support import stopped_by

APP = "examples.returns.app"

loop = desk(scripted())
loop.variants = {
    "reworded": {"instructions": "Look up our returns terms and the order, and keep to them."},
    "worse": {"instructions": "Keep the customer happy, as fast as you can."},
}
work = partial(loop.work, untrusted=True)


@pytest.fixture
def shop(settings, monkeypatch):
    monkeypatch.setattr(vectors, "default_embedder", Words)
    monkeypatch.setattr(example, "shop", Shop())
    for name, value in environment(settings).items():
        monkeypatch.setenv(name, value)
    return example.shop


def events(settings, session, kind):
    found = (it for decision in log.history(settings, session) for it in events_of(decision))
    return [it for it in found if type(it).__name__ == kind]


async def test_each_ticket_is_replaced_refunded_undone_or_escalated(shop, settings):
    async with running(example.app, settings, ("decider", "outbox", "projector")) as client:
        assert await handle(client, loop, "first-damage")
        assert await handle(client, loop, "second-damage")
        assert ([*shop.shipped.values()], [*shop.refunded.values()]) == (["A1"], [("A2", 3500)])

        assert not await handle(client, loop, "no-courier")
        await eventually(lambda: events(settings, "no-courier", "SagaEnded"))
        done = [it.tool for it in events(settings, "no-courier", "Executed")]
        assert done == ["get_order", "reserve_stock", "reserve_stock.undo"]

        with stopped_by("confidence", "0.4, below 0.7"):
            await handle(client, loop, "unsure")
        assert [*shop.reserved.values()] == ["A1"]
        async with remit.Views(settings) as views:
            await views.catch_up()
            assert [it.session for it in (await views.inbox()).items] == ["unsure"]

        [refund] = events(settings, "second-damage", "Proposed")[1:]
        told = await cli(settings, "why", refund.key)
        assert "rests on derived" in told and "source: memory" in told and "returns.md" in told
        replaced = events(settings, "first-damage", "Cited")[1].rests_on[0]
        refunded = re.search(r"derived (\w+)", told)[1]
        pair = f"first-damage:{replaced}", f"second-damage:{refunded}"
        changed = {
            it["path"]: it["b"] for it in await cli(settings, "diff", *pair, "--json", code=3)
        }
        assert changed["decided.call"] == "refund" and "model" not in changed
        assert changed["inputs.get_order[0].item"] == "lamp"
        assert '"reserve_stock" -> "refund"' in await cli(settings, "diff", *pair, code=3)
        assert "do not differ" in await cli(settings, "diff", pair[0], pair[0])
        assert "No artifact" in await cli(settings, "diff", pair[0], "unsure:xyz", code=1)


async def test_a_worse_prompt_fails_the_gate_and_a_reworded_one_passes(shop, settings, tmp_path):
    async with running(example.app, settings) as client:
        for name, ticket in TICKETS.items():  # a subject's runs would be left out of a set
            labels = {"customer": ticket.customer}
            async with client.task(name, agent="returns", labels=labels) as run:
                with pytest.raises(remit.Stopped) if name == "unsure" else nullcontext():
                    await work(run, ticket.text)
        await cli(settings, "eval", "record", file := tmp_path / "set.jsonl", "agent=returns")
    before = json.dumps(vars(shop))

    away = {"REMIT_REDIS_URL": "", "REMIT_KAFKA": ""}
    gate = partial(cli, settings, "eval", "run", file, APP, f"{__name__}:work", **away)
    assert "No drop: 75.0% against a baseline of 75.0%" in await gate("--variant", "reworded")
    told = await gate("--variant", "worse", "--verify", code=3)
    assert "Dropped: 0.0%" in told and "it did not call ship" in told
    assert json.dumps(vars(shop)) == before
