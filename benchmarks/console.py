"""How fast the console's pages answer, with 100,000 sessions of which 1,000 wait for a human.

    uv run python -m benchmarks.console

It starts its own Kafka and Redis. The waiting sessions, and some that a human answered, go through
a real decider. The rest are written straight to the log, signed and chained: one refund each.
A time is a whole request over loopback, from a signed-in client to the `http` role's process.
"""

import asyncio
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import httpx
from msgspec.structs import replace

import remit
from benchmarks.synthetic_log import Scribe, story
from remit.console.web.links import one_time_link
from remit.infra.kafka import LocalKafka
from remit.infra.redis import LocalRedis
from remit.projections.queries.views import Views
from remit.schemas.codec import decode, encode
from remit.schemas.envelopes import HEADER, Decision
from remit.schemas.hashing import sha256
from remit.schemas.keys import Purpose
from remit.schemas.operations import Proposed
from remit.streams import log
from remit.streams.kafka import clients
from remit.streams.settings import Settings
from tests.bank import Bank, bank_app
from tests.cluster import environment, fresh_settings, role_process, running

TARGET_MS = 200
ANSWERED = 200
REPEATS = 15
SPREAD_MS = 29 * 86_400_000

app = bank_app(Bank())


async def hold(settings: Settings, pending: int) -> dict[str, str]:
    """Gives what a proposal must name, to be judged by the rules now in force."""
    turns = asyncio.Semaphore(100)

    async def ticket(client: remit.Client, number: int) -> None:
        name = f"held-{number}"
        async with turns, client.task(name, agent="support") as run:
            await run.step("look").call("get_order", order_id="A2")
            step, args = run.step("refund"), {"order_id": "A2", "cents": 5_001 + number}
            held = await step.submit("refund", **args)
            while not held.roles:  # its facts are on their way
                await asyncio.sleep(0.2)
                held = await step.submit("refund", **args)
            if number < ANSWERED:
                await client.human("lead").approve(name, held.key, held.binding)
                await step.call("refund", **args)

    async with running(app, settings) as client:
        await asyncio.gather(*(ticket(client, number) for number in range(ANSWERED + pending)))
        tools = (await client.governor.control()).manifest.tools
        key = await client.governor.borrow("agent:support")
        return {"tool_version": tools["refund"].spec.version, "grant": key.id}


def fill(settings: Settings, sessions: int, names: dict[str, str]) -> None:
    """Go on from where the decider stopped."""
    last = {it.partition: it.value for it in log.everything(settings)}
    tails = {number: decode(value, Decision) for number, value in last.items()}
    scribes = [Scribe(number) for number in tails]
    for scribe in scribes:
        scribe.index = tails[scribe.partition].index + 1
    producer, key = clients.producer(settings), settings.keyring().decider
    for number in range(sessions):
        name, scribe, previous = f"ticket-{number}", scribes[number % len(scribes)], bytes(32)
        tail = tails[scribe.partition]
        now_ms = tail.now_ms - SPREAD_MS * (sessions - number) // sessions
        when = {"now_ms": now_ms, "control_offset": tail.control_offset}
        for told in story(name, 1):
            events = [replace(it, **names) if isinstance(it, Proposed) else it for it in told]
            value = encode(replace(scribe.decision(name, events), previous_hash=previous, **when))
            headers = [(HEADER, key.sign(Purpose.DECISION, settings.namespace, value))]
            place = (settings.topic("events"), value, name.encode(), scribe.partition)
            producer.produce(*place, headers=headers)
            previous = sha256(value)
        if number % 5_000 == 0:
            producer.flush()
    producer.flush()


async def pages(settings: Settings) -> dict[str, str]:
    async with Views(settings) as views:
        inbox, sessions = await views.inbox(), await views.sessions()
    print(f"{sessions.total:,} sessions, {inbox.total:,} waiting")
    keys, session = [item.key for item in inbox.items], inbox.items[-1].session
    return {
        "Inbox, with a card": "/inbox",
        "Inbox, next page": f"/inbox?after={inbox.next}",
        "Review of 50": "/inbox/review?key=" + "&key=".join(keys),
        "Sessions": "/sessions",
        "Sessions, searched": "/sessions?q=ticket-7&agent=support&status=completed",
        "Session": f"/session?name={session}",
        "Session, stepped back": f"/session?name={session}&at=3",
        "Context graph": f"/why?key={keys[-1]}",
        "Trust: agents": "/trust",
        "Trust: two runs": "/trust/drift?a=held-1&b=ticket-1",
        "Trust: rules": "/trust/rules",
        "Trust: policy": "/trust/policy",
        "Operations": "/operations",
    }


def time_page(http: httpx.Client, name: str, path: str) -> float:
    times_ms = []
    for _ in range(REPEATS):
        began_s = time.perf_counter()
        http.get(path).raise_for_status()
        times_ms.append(1000 * (time.perf_counter() - began_s))
    print(f"{name:24}{statistics.median(times_ms):6.0f} ms, slowest {max(times_ms):4.0f}")
    return statistics.median(times_ms)


def browse(settings: Settings, address: str) -> list[str]:
    """The pages whose median misses the target."""
    with httpx.Client(base_url=f"{address}/console", trust_env=False, timeout=60) as http:
        http.get(one_time_link(address, settings.home, "human:sam"))
        http.get("/trust").raise_for_status()  # which starts the history's indexer
        command = [sys.executable, "-m", "remit", "rebuild"]
        subprocess.run(command, env=environment(settings), check=True, stdout=subprocess.DEVNULL)
        _step("views rebuilt")
        while "still reading the history" in (text := http.get("/trust/rules").text):
            time.sleep(0.5)
        assert "cannot read the history" not in text
        _step("history indexed")
        paths = asyncio.run(pages(settings))
        return [name for name, path in paths.items() if time_page(http, name, path) > TARGET_MS]


_BEGAN_S = time.monotonic()


def _step(what: str) -> None:
    print(f"[{time.monotonic() - _BEGAN_S:3.0f} s] {what}", flush=True)


@click.command()
@click.option("--sessions", default=100_000)
@click.option("--pending", default=1_000, type=click.IntRange(min=51))
def main(sessions: int, pending: int) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalKafka(Path(folder, "kafka")) as kafka,
        LocalRedis(Path(folder, "redis")) as redis,
    ):
        settings = fresh_settings(kafka.bootstrap, redis.url, Path(folder), partitions=12)
        names = asyncio.run(hold(settings, pending))
        _step("calls held")
        fill(settings, sessions - pending - ANSWERED, names)
        _step("log filled")
        service = role_process("benchmarks.console:app", settings, "http")
        try:
            service.start()
            service.wait_until(lambda: "\nready" in f"\n{service.output()}")
            missed = browse(settings, re.findall(r"Listening on (\S+)", service.output())[0])
        finally:
            service.kill()
    _step("done")
    if missed:
        sys.exit(f"Over {TARGET_MS} ms: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
