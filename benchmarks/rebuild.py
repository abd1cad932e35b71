"""`make bench-rebuild`: how fast `remit rebuild` folds a growing log into Redis, beside a peer.

It starts its own Kafka and Redis, and times the whole command, start-up included. Then it moves the
log to the archive, and times the rebuild from there.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from contextlib import suppress
from itertools import islice
from pathlib import Path
from subprocess import DEVNULL

import click
import psutil
from redis import Redis

from benchmarks.peers.meter import Failed, family
from benchmarks.peers.others import Peerbench, peerbench_option, work_option
from benchmarks.peers.report import spread, table
from benchmarks.synthetic_log import Scribe, begin
from remit.infra.kafka import LocalKafka
from remit.infra.redis import LocalRedis
from remit.insight.archiver.copying import copy_events
from remit.insight.archiver.trimming import trim
from remit.kernel.partition.ledger import Position
from remit.kernel.partition.merkle import root_of
from remit.projections.queries.views import Views
from remit.schemas.codec import decode_decided
from remit.schemas.envelopes import Decision
from remit.storage.seals import SealKey
from remit.streams import log
from remit.streams.checks import blob_store
from remit.streams.kafka import clients, topics
from remit.streams.settings import Settings

WRITES = 5  # in each session


def growing(settings, sizes):
    """Write the log up to each size in turn, and give its number of events and of decisions."""
    topics.create(settings)
    producer = clients.producer(settings, f"{settings.namespace}.bench")
    producer.init_transactions()
    scribes = [Scribe(number) for number in range(settings.partitions)]
    streams = [scribe.traffic(WRITES) for scribe in scribes]
    for size in sizes:
        while sum(scribe.events for scribe in scribes) < size:
            begin(producer, settings, (record for each in streams for record in islice(each, 200)))
            producer.commit_transaction()
        yield sum(scribe.events for scribe in scribes), sum(scribe.index for scribe in scribes)


def archive_and_trim(settings):
    """Seal the log as a decider would, and move it. Give the seconds, and the archive's bytes."""
    blob_store.mark(settings)
    positions = [Position() for _ in range(settings.partitions)]
    for record in log.everything(settings):
        positions[record.partition].advance(decode_decided(record.value, Decision), record.value)
    archive, key, began = log.Archive(settings), SealKey("bench", "bench"), time.monotonic()
    for number, at in enumerate(positions):
        seal, events = (
            key.seal(number, at.index, root_of(at.peaks), 0),
            archive.of("events", number),
        )
        list(copy_events(settings, events, [seal], 2**62))
        trim(settings, events, archive.of("commands", number), 2**62)
    files = Path(settings.blobs_url, archive.folder).rglob("*.avro")
    return time.monotonic() - began, sum(file.stat().st_size for file in files)


def timed_rebuild(settings, decisions):
    """From an empty Redis: seconds, CPU seconds, and MB in the largest process and in Redis."""
    names = ("kafka", "redis", "namespace", "home")
    env = {name: value for name, value in os.environ.items() if not name.startswith("REMIT_")}
    env |= {f"REMIT_{name.upper()}": str(getattr(settings, name)) for name in names}
    with Redis.from_url(settings.redis_url) as redis:
        redis.flushall()
        began, before, peak = time.monotonic(), os.times(), 0
        command = [sys.executable, "-m", "remit", "rebuild"]
        with psutil.Popen(command, env=env, stdout=DEVNULL) as child:
            while not psutil.wait_procs([child], 0.25)[0]:
                with suppress(psutil.NoSuchProcess):
                    peak = max([peak, *(each.memory_info().rss for each in family(child.pid))])
        took_s, cpu_s = time.monotonic() - began, sum(os.times()[2:4]) - sum(before[2:4])
        if child.returncode or asyncio.run(folded(settings)) != {decisions}:
            raise click.ClickException("The rebuild did not fold every decision into every view.")
        return took_s, cpu_s, peak >> 20, redis.info()["used_memory"] >> 20


async def folded(settings):
    async with Views(settings) as views:
        return {view.active.decisions for view in await views.status()}


async def digests(settings):
    async with Views(settings) as views:
        return {view.name: view.active.digest for view in await views.status()}


def row(events, runs):
    took_s, cpu_s, peak_mb, redis_mb = zip(*runs, strict=True)
    rates = spread([events / each for each in took_s], 0)
    cpu_us = f"{1e6 * statistics.median(cpu_s) / events:.0f}"
    return [f"{events:,}", spread(took_s, 1), rates, cpu_us, max(peak_mb), max(redis_mb)]


async def time_pages(settings):
    async with Views(settings) as views:
        print(f"{(await views.sessions()).total:,} sessions, {(await views.inbox()).total:,} held")
        for name, ask in {
            "sessions": views.sessions,
            "filtered": lambda: views.sessions(agent="support", status="waiting", prefix="ticket"),
            "inbox": views.inbox,
            "decisions": lambda: views.decisions("ticket-0-7"),
        }.items():
            times_ms = []
            for _ in range(9):
                began = time.perf_counter()
                await ask()
                times_ms.append(1000 * (time.perf_counter() - began))
            print(f"page of {name}: median {statistics.median(times_ms):.1f} ms")


def peer(peerbench, work):
    try:
        if not peerbench:
            raise Failed("PEERBENCH is not set")
        rates = Peerbench(peerbench.resolve(), work.resolve()).rebuild_rates()
    except Failed as why:
        return f"eventsourcing is absent: {why}"
    return f"eventsourcing, into PostgreSQL: {spread(rates, 0)} events a second"


@click.command()
@peerbench_option
@work_option
@click.option("--events", default=1_000_000, help="It also stops at a quarter and at half.")
@click.option("--rounds", default=3)
def main(peerbench, work, events, rounds):
    rows = [["Events", "Seconds", "Events a second", "CPU µs an event", "Process, MB", "Redis, MB"]]
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalKafka(Path(folder, "kafka")) as kafka,
        LocalRedis(Path(folder, "redis")) as redis,
    ):
        settings = Settings(kafka=kafka.bootstrap, redis=redis.url, home=Path(folder))
        for size, decisions in growing(settings, (events // 4, events // 2, events)):
            click.echo(f"rebuilding {size:,} events", err=True)
            rows.append(row(size, [timed_rebuild(settings, decisions) for _ in range(rounds)]))
        print("", *table(rows), "", sep="\n")
        asyncio.run(time_pages(settings))
        untrimmed, (took_s, stored) = asyncio.run(digests(settings)), archive_and_trim(settings)
        print(f"\nArchived in {took_s:.1f} s, at {stored / decisions:.0f} B a decision:")
        from_archive = row(size, [timed_rebuild(settings, decisions) for _ in range(rounds)])
        if asyncio.run(digests(settings)) != untrimmed:
            raise click.ClickException("The rebuild from the archive has other digests.")
        print(*table([rows[0], from_archive]), "", sep="\n")
        asyncio.run(time_pages(settings))
    print(peer(peerbench, work))


if __name__ == "__main__":
    main()
