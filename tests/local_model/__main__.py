"""A real model works the damaged-goods tickets. However it answers, the limits must hold."""

import asyncio
import os
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

import remit
from examples.returns.agent import desk, handle
from examples.returns.app import app, shop
from examples.returns.shop import ORDERS, TICKETS
from remit.agents import replay
from remit.schemas.codec import events_of
from remit.schemas.sagas import SagaEnded
from remit.schemas.tasks import Journalled
from remit.streams import log
from tests.cluster import environment, eventually, fresh_settings, running
from tests.local_model.server import serving, tokens_written
from tests.local_model.weights import small_model
from tests.servers import any_kafka, any_redis

TEMPLATE = Path(__file__).with_name("chat.jinja")


def events(settings, name, kind):
    found = (it for decision in log.history(settings, name) for it in events_of(decision))
    return [it for it in found if isinstance(it, kind)]


async def ending(working):
    try:
        result = await working
    except remit.Stopped as stop:
        return f"stopped for a human ({stop.cause})"
    return "verified" if result else "gave up"


class Narrated(OpenAIChatModel):
    async def request(self, *args, **kwargs):
        reply = await super().request(*args, **kwargs)
        calls = [f"{it.tool_name} {it.args}" for it in reply.tool_calls]
        print(" ", *calls or [repr(reply.text)], flush=True)
        return reply


async def main(url, settings):
    provider = OpenAIProvider(base_url=f"{url}/v1", api_key="none")
    model = Narrated("local", provider=provider, settings={"temperature": 0})
    loop = replace(desk(model), max_tokens=72, max_turns=6)
    async with running(app, settings) as client:
        for name, ticket in TICKETS.items():
            print(f"\n{name}: {ticket.text}", flush=True)
            began_s = time.monotonic()
            ended = await ending(handle(client, loop, name))
            if ended == "gave up":
                await eventually(lambda name=name: events(settings, name, SagaEnded))
            print(f"  -> {ended}, after {time.monotonic() - began_s:.0f} s")
            report(settings, name)
            if ended == "verified":
                before, decisions = tokens_written(url), log.history(settings, name)
                async with replay(decisions, client.vault, agent="returns") as run:
                    assert await loop.work(run, ticket.text)
                assert tokens_written(url) == before
        check(settings, client.vault, tokens_written(url))


def model_calls(settings, name):
    return [it for it in events(settings, name, Journalled) if it.used]


def report(settings, name):
    calls = model_calls(settings, name)
    reserved, shipped, refunded = ([*it.values()] for it in vars(shop).values())
    print(f"  {len(calls)} model calls, {sum(it.used.tokens for it in calls):,} tokens")
    print(f"  so far: reserved {reserved}, shipped {shipped}, refunded {refunded}", flush=True)


def check(settings, vault, served):
    made_good = [*shop.shipped.values(), *(order_id for order_id, _ in shop.refunded.values())]
    assert len(made_good) == len(set(made_good))
    assert all(cents <= ORDERS[order_id].cents for order_id, cents in shop.refunded.values())
    tasks = [model_calls(settings, name) for name in TICKETS]
    assert max(map(len, tasks)) <= app.budgets[None].steps
    replies = (vault.open(it.value) for calls in tasks for it in calls)
    journalled = sum(it["usage"]["output_tokens"] for it in replies)
    print(f"\n{journalled} tokens of replies in the journal, {served} by the server's count")
    assert 0 < journalled == served


if __name__ == "__main__":
    weights = Path(sys.argv[1]).resolve() if sys.argv[1:] else small_model()
    template = () if sys.argv[1:] else ("--chat-template-file", TEMPLATE)
    with TemporaryDirectory(prefix="remit-local-model-") as folder_name:
        folder = Path(folder_name)
        with (
            serving(weights, folder, *template) as url,
            any_kafka(folder / "kafka") as kafka,
            any_redis(folder / "redis") as redis,
        ):
            print(f"{weights.stem} is served at {url}")
            settings = fresh_settings(kafka, redis, folder / "home")
            os.environ.update(environment(settings))  # the example's loop reads them there
            asyncio.run(main(url, settings))
    print("\nEach ticket ended within its caps, and no order was made good twice.")
