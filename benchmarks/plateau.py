"""`make bench-plateau`: do Redis, the deciders' files and Kafka level off under steady traffic?

It starts its own Kafka and Redis, and a process for each role. Days are scaled down to seconds.
Each figure is the median of the samples in the last half of a tenth of the run.

A decider remembers each command for two minutes, so its files level off only after those. That is
why the run takes 40 minutes: its first figure must lie beyond them.
"""

import asyncio
import shutil
import sqlite3
import statistics
import tempfile
import time
from contextlib import AsyncExitStack, closing, suppress
from pathlib import Path

import click
import psutil
from redis import Redis

from benchmarks.peers.report import table
from benchmarks.plateau_app import KEPT_S, NAME, app, pay
from benchmarks.scale_namespace import running
from remit.infra.kafka import LocalKafka
from remit.infra.redis import LocalRedis
from remit.infra.roles import ALL_ROLES
from remit.streams import log
from tests.cluster import fresh_settings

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


def used_in(file):
    """Bytes of a decider's file, once packed: for what closed sessions keep, and for the rest.

    The decider has the file locked, so this works on a copy, and takes another if that is torn.
    """
    query = "SELECT session, kind, body FROM rows WHERE kind IN ('Head', 'Chain')"
    while True:
        with tempfile.TemporaryDirectory() as folder, suppress(sqlite3.DatabaseError):
            for ending in ("", "-wal"):
                shutil.copy(f"{file}{ending}", f"{folder}/copy{ending}")
            with closing(sqlite3.connect(f"{folder}/copy")) as db:
                rows, whole = db.execute(query).fetchall(), packed_bytes(db)
                closed = {name for name, _, body in rows if b"is_closed" in body}
                heads = [(name, kind) for name, kind, _ in rows if name in closed]
                db.executemany("DELETE FROM rows WHERE session = ? AND kind = ?", heads)
                rest = packed_bytes(db)
            return whole - rest, rest


def packed_bytes(db):
    db.commit()
    db.execute("VACUUM")
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return db.execute(query).fetchone()[0]


def sample(settings, roles):
    with closing(Redis.from_url(settings.redis_url)) as redis:
        keys = {key: redis.memory_usage(key, samples=0) or 0 for key in redis.scan_iter(count=999)}
    stubs = sum(size for key, size in keys.items() if key.endswith(b":evicted"))
    closed, rest = zip(*map(used_in, settings.home.glob("decider/*.db")), strict=True)
    return {
        "Redis, rows": sum(keys.values()) - stubs,
        "Redis, stubs of evicted sessions": stubs,
        "Deciders' rows": sum(rest),
        "Deciders' stubs of closed sessions": sum(closed),
        "Deciders' files, with free space": on_disk(settings.home.glob("decider/*.db")),
        "Deciders' write-ahead logs": on_disk(settings.home.glob("decider/*.db-wal")),
        "Kafka, events and commands": in_kafka(settings, "events") + in_kafka(settings, "commands"),
        "Kafka, outbox (kept a day)": in_kafka(settings, "outbox"),
        "The archive": on_disk(settings.home.glob("blobs/archive/*/*/*/*/*")),
    } | {f"Memory, {it}": psutil.Process(roles[it].pid).memory_info().rss for it in roles}


async def measure(settings, rate, seconds):
    async with AsyncExitStack() as stack:
        client, roles = await stack.enter_async_context(running(app, NAME, settings, ALL_ROLES))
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
@click.option("--rate", default=50, help="Writes a second.")
@click.option("--seconds", default=2400)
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
