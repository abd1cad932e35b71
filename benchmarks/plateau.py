"""`make bench-plateau`: do Redis, the deciders' files and Kafka level off under steady traffic?

It starts its own Kafka and Redis, and a process for each role. Days are scaled down to seconds.
Each figure is the median of the samples in the last half of a tenth of the run.

A decider remembers each command for two minutes, so its files level off only after those. For a
first figure that lies beyond them, run it with `--seconds 2400`.
"""

import asyncio
import statistics
import tempfile
import time
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

import click
import psutil
from redis import Redis

import remit
from benchmarks.peers.report import table
from benchmarks.plateau_app import KEPT_S, NAME, app, pay
from remit.infra.kafka import LocalKafka
from remit.infra.redis import LocalRedis
from remit.infra.roles import ALL_ROLES
from remit.streams import log
from tests.cluster import apply, fresh_settings, role_process, start_ready

WRITES = 5  # in each session
SAMPLES = 4
TENTHS = (1, 5, 10)


async def traffic(client, rate, done):
    async def session(number):
        async with client.task(f"ticket-{number}", agent="clerk") as run:
            for step in range(WRITES):
                await run.step(f"pay-{step}").call(pay, number=step)
                done.append(None)

    began_s, number = time.monotonic(), 0
    async with asyncio.TaskGroup() as tasks:
        while True:
            tasks.create_task(session(number := number + 1))
            await asyncio.sleep(began_s + number * WRITES / rate - time.monotonic())


def in_kafka(settings, topic):
    """What can still be read. Kafka frees the disk later, a whole log file at a time."""
    numbers = list(range(settings.partitions))
    spans = log.beginnings(settings, topic, numbers), log.ends(settings, topic, numbers)
    records = (record for batch in log.read(settings, topic, *spans) for record in batch)
    return sum(len(it.key) + len(it.value) + sum(len(v) for _, v in it.headers()) for it in records)


def on_disk(paths):
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def sample(settings, roles):
    with closing(Redis.from_url(settings.redis_url)) as redis:
        keys = {key: redis.memory_usage(key, samples=0) or 0 for key in redis.scan_iter(count=999)}
    stubs = sum(size for key, size in keys.items() if key.endswith(b":evicted"))
    return {
        "Redis, rows": sum(keys.values()) - stubs,
        "Redis, stubs of evicted sessions": stubs,
        "Deciders' files": on_disk(settings.home.glob("decider/*.db")),
        "Deciders' write-ahead logs": on_disk(settings.home.glob("decider/*.db-wal")),
        "Kafka, events and commands": in_kafka(settings, "events") + in_kafka(settings, "commands"),
        "Kafka, outbox (kept a day)": in_kafka(settings, "outbox"),
        "The archive": on_disk(settings.home.glob("blobs/archive/*/*/*/*/*")),
    } | {f"Memory, {it}": psutil.Process(roles[it].pid).memory_info().rss for it in roles}


async def measure(settings, rate, seconds):
    await apply(app, settings)
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(remit.connect(settings))
        await client.identity.key("agent", "clerk")
        roles = {name: role_process(NAME, settings, name) for name in ALL_ROLES}
        for child in roles.values():
            stack.callback(child.kill)
        await start_ready(*roles.values())
        done, found, began_s = [], [], time.monotonic()
        load = asyncio.create_task(traffic(client, rate, done))
        stack.callback(load.cancel)
        for tenth in TENTHS:
            samples = []
            for left in reversed(range(SAMPLES)):
                at_s = began_s + seconds / 10 * (tenth - left / (2 * SAMPLES))
                await asyncio.sleep(at_s - time.monotonic())
                writes = {"writes": len(done)}
                samples.append(await asyncio.to_thread(sample, settings, roles) | writes)
            if load.done():
                load.result()
            found.append({it: statistics.median(each[it] for each in samples) for it in samples[0]})
        return found


def rows(found):
    first, middle, last = found
    heads = (f"{each['writes']:,.0f} writes" for each in found)
    yield ["MB after", *heads, "Last against first", "Bytes a write, in the second half"]
    for name in (name for name in first if name != "writes"):
        change = f"{last[name] / first[name] - 1:+.0%}" if first[name] else ""
        each = (last[name] - middle[name]) / (last["writes"] - middle["writes"])
        yield [name, *(f"{it[name] / 1e6:.2f}" for it in found), change, f"{each:.0f}"]


@click.command()
@click.option("--rate", default=200, help="Writes a second.")
@click.option("--seconds", default=150)
def main(rate, seconds):
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalKafka(Path(folder, "kafka")) as kafka,
        LocalRedis(Path(folder, "redis")) as redis,
    ):
        days = dict.fromkeys(("trim_after_days", "redis_days"), KEPT_S / 86_400)
        pace = {"seal_every_s": 1, "archive_every_s": 1, "partitions": 4}
        settings = fresh_settings(kafka.bootstrap, redis.url, Path(folder, "home"), **days | pace)
        print(*table(list(rows(asyncio.run(measure(settings, rate, seconds))))), sep="\n")


if __name__ == "__main__":
    main()
