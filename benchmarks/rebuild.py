"""How fast `remit rebuild` folds the log into Redis, in how much memory, and how fast pages are.

    uv run python -m benchmarks.rebuild --events 1000000

It starts its own Kafka and Redis, and times the whole command, start-up included.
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
from subprocess import PIPE

import click
import psutil
from redis import Redis

from benchmarks.synthetic_log import Scribe, begin
from remit.infra.kafka import LocalKafka
from remit.infra.redis import LocalRedis
from remit.kernel.app import App
from remit.projections.queries import Views
from remit.streams import clients, topics
from remit.streams.settings import Settings

app = App("bench", policy="unused.cedar")


def fill(settings: Settings, events: int, writes: int) -> tuple[int, int]:
    """Write at least so many events, and give the number of events and of decisions."""
    topics.create(settings)
    producer = clients.producer(settings, f"{settings.namespace}.bench")
    producer.init_transactions()
    scribes = [Scribe(number) for number in range(settings.partitions)]
    streams = [scribe.traffic(writes) for scribe in scribes]
    while sum(scribe.events for scribe in scribes) < events:
        begin(producer, settings, (record for each in streams for record in islice(each, 200)))
        producer.commit_transaction()
    return sum(scribe.events for scribe in scribes), sum(scribe.index for scribe in scribes)


def remit_process(settings: Settings, *arguments: str, stdout: int | None = None) -> psutil.Popen:
    names = ("kafka", "redis", "namespace", "home")
    env = os.environ | {f"REMIT_{name.upper()}": str(getattr(settings, name)) for name in names}
    return psutil.Popen([sys.executable, "-m", "remit", *arguments], env=env, stdout=stdout)


def timed_rebuild(settings: Settings) -> tuple[float, float, int]:
    """Seconds on the clock and on the CPU, and the peak memory of its largest process in MB."""
    began, before, peak = time.monotonic(), os.times(), 0
    with remit_process(settings, "rebuild") as child:
        while child.poll() is None:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, *(p.memory_info().rss for p in (child, *child.children())))
            time.sleep(0.1)
    assert child.returncode == 0
    return time.monotonic() - began, sum(os.times()[2:4]) - sum(before[2:4]), peak >> 20


async def time_pages(settings: Settings) -> None:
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


def watch_projector(settings: Settings, per_s: int = 4000, for_s: int = 10) -> None:
    """A projector's share of a core and its memory, when idle and under a steady load."""
    topics.create(settings)
    producer = clients.producer(settings, f"{settings.namespace}.bench")
    producer.init_transactions()
    streams = [Scribe(number).traffic(5) for number in range(settings.partitions)]
    records = [next(streams[n % len(streams)]) for n in range(per_s * for_s)]
    serve = ["serve", "benchmarks.rebuild:app", "--role", "projector"]
    with remit_process(settings, *serve, stdout=PIPE) as child:
        try:
            child.stdout.readline()
            time.sleep(2)
            child.cpu_percent()
            time.sleep(5)
            idle, began = child.cpu_percent(), time.monotonic()
            sent = 0
            while sent < len(records):
                time.sleep(0.01)
                due = int((time.monotonic() - began) * per_s)
                begin(producer, settings, records[sent:due])
                producer.commit_transaction()
                sent = due
            written = time.monotonic()
            asyncio.run(caught_up(settings))
            print(f"projector: {idle:.1f}% of a core idle, {child.cpu_percent():.0f}% at ", end="")
            print(f"{per_s * for_s / (written - began):,.0f} decisions/s, ", end="")
            print(f"level {time.monotonic() - written:.2f} s after the last, ", end="")
            print(f"{child.memory_info().rss >> 20} MB")
        finally:
            child.terminate()


async def caught_up(settings: Settings) -> None:
    async with Views(settings) as views:
        await views.catch_up()


@click.command()
@click.option("--events", default=1_000_000)
@click.option("--writes", default=5, help="In each session.")
def main(events: int, writes: int) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        LocalKafka(Path(folder, "kafka")) as kafka,
        LocalRedis(Path(folder, "redis")) as redis,
    ):
        settings = Settings(kafka=kafka.bootstrap, redis=redis.url, home=Path(folder))
        events, decisions = fill(settings, events, writes)
        clock_s, cpu_s, peak_mb = timed_rebuild(settings)
        with Redis.from_url(redis.url) as server:
            used = server.info()
        redis_s = used["used_cpu_user"] + used["used_cpu_sys"]
        print(f"{events:,} events in {decisions:,} decisions: {events / clock_s:,.0f} events/s")
        print(f"{clock_s:.1f} s; CPU {cpu_s:.1f} s, and Redis's {redis_s:.1f} s")
        print(f"largest process {peak_mb} MB; Redis holds {used['used_memory'] >> 20} MB")
        asyncio.run(time_pages(settings))
        watch_projector(settings.model_copy(update={"namespace": "live"}))


if __name__ == "__main__":
    main()
