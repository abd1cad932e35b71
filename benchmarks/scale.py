"""Whether cost, memory and takeover stay flat at ten times the size.

    uv run python -m benchmarks.scale --sessions 100000

It starts its own Kafka and Redis, and two namespaces with a process for each role. The small one
has a tenth of the sessions, and a longest session a tenth as long. Costs are taken from the two in
turn, so that a busy machine slows both alike. It exits with 1 if a target is missed.
"""

import asyncio
import os
import sys
import tempfile
import time
from collections import Counter
from contextlib import AsyncExitStack
from pathlib import Path

import click
import uvloop

from benchmarks.scale_namespace import Namespace, namespace
from remit.infra.kafka import LocalKafka
from remit.infra.redis import LocalRedis
from remit.infra.roles import ROLES
from tests.cluster import fresh_settings

PARTITIONS = 12
ROUNDS = 5
IDLE_S = 10
LOAD_S = 20  # before each kill, so that the tail to replay is of its usual length


class Table:
    def __init__(self):
        self.is_missed = False

    def row(self, name, figures, target="", is_met=True):
        self.is_missed |= not is_met
        verdict = target + ("" if is_met else "  MISSED")
        print(f"{name:42}{figures[0]:>9}{figures[1]:>9}   {verdict}".rstrip(), flush=True)

    def under(self, name, values, bound):
        self.row(name, [f"{it:.1f}" for it in values], f"under {bound}", max(values) < bound)

    def costs(self, name, totals):
        for part, roles in (("all roles", ROLES), ("decider", ["decider"])):
            costs_us = [1e6 * sum(map(it.get, roles)) / it["commands"] for it in totals]
            growth = costs_us[1] / costs_us[0] - 1
            figures, target = [f"{it:.0f}" for it in costs_us], f"{growth:+.0%}, under +25%"
            self.row(f"µs a command {name}, {part}", figures, target, growth < 0.25)


async def costs_in_turn(both, work, count):
    totals = [Counter(), Counter()]
    for _ in range(ROUNDS):
        for total, each in zip(totals, both, strict=True):
            total.update(await each.cost_of(work(each, count)))
    return totals


async def measure(both, sessions, table):
    sizes = sessions // 10, sessions
    table.row("Sessions, each with an approval waiting", [f"{size:,}" for size in sizes])
    table.row("Operations in the longest session", [f"{size // 10:,}" for size in sizes])
    for each, size in zip(both, sizes, strict=True):
        await each.open_sessions(size)
        await each.cost_of(each.write_in_one_session(size // 10))
    for name, work, count in (
        ("across sessions", Namespace.write_across_sessions, sessions // 50),
        ("in one session", Namespace.write_in_one_session, sessions // 500),
    ):
        table.costs(name, await costs_in_turn(both, work, count))

    await asyncio.sleep(IDLE_S)  # the last seals and snapshots are work, not idling
    idle = await asyncio.gather(*(each.cost_of(asyncio.sleep(IDLE_S)) for each in both))
    table.under("Idle decider, % of a core", [100 * it["decider"] / IDLE_S for it in idle], 5)
    table.row("Decider's files, MB", [f"{each.files_mb():.0f}" for each in both])

    for disk, is_empty in (("the same", False), ("an empty", True)):
        times_s = [await each.takeover_s(LOAD_S, empty_disk=is_empty) for each in both]
        table.under(f"Takeover on {disk} disk, s", times_s, 10)
    for role in ROLES:
        table.under(f"Peak memory of {role}, MB", [each.peak_mb[role] for each in both], 250)


async def run(folder, sessions, table):
    async with AsyncExitStack() as stack:
        kafka, redis = LocalKafka(folder / "kafka"), LocalRedis(folder / "redis")
        for server in (kafka, redis):
            stack.callback(server.kill)
            await asyncio.to_thread(server.start)
        both = []
        for name in ("small", "large"):
            home = folder / name
            settings = fresh_settings(kafka.bootstrap, redis.url, home, partitions=PARTITIONS)
            both.append(await stack.enter_async_context(namespace(settings)))
        await measure(both, sessions, table)


@click.command(help=__doc__)
@click.option("--sessions", type=click.IntRange(500), default=100_000, show_default=True)
def main(sessions):
    began_s, table = time.monotonic(), Table()
    with tempfile.TemporaryDirectory() as folder:
        uvloop.run(run(Path(folder), sessions, table))
    took_s, load = time.monotonic() - began_s, os.getloadavg()[1]
    print(f"It took {took_s:.0f} s on {os.cpu_count()} cores, at a load average of {load:.1f}.")
    sys.exit(table.is_missed)


if __name__ == "__main__":
    main()
