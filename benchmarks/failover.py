"""`make bench-failover`: how soon the views are level after Redis fails over under load."""

import asyncio
import logging
import tempfile
from pathlib import Path

import click

from benchmarks.peers.report import table
from remit.infra.redis import LocalRedis
from tests.managed.failovers import LocalValkey, fail_over
from tests.servers import any_kafka

_FAULTS = {
    "demotion": "The primary is demoted, and keeps its connections",
    "crash": "It is killed, and its replica was behind",
    "silence": "It hangs, and a sentinel replaces it",
}


@click.command()
@click.option("--agents", default=16, help="Each makes one refund after another.")
@click.option("--runs", default=2, help="Of each failover. The slowest is shown.")
def main(agents, runs):
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as home, any_kafka(Path(home, "kafka")) as kafka:

        def slowest_s(kind, fault):
            folders = (Path(tempfile.mkdtemp(dir=home)) for _ in range(runs))
            return max(asyncio.run(fail_over(kafka, it, kind, fault, agents)) for it in folders)

        rows = [
            [told, *(f"{slowest_s(kind, fault):.1f}" for kind in (LocalRedis, LocalValkey))]
            for fault, told in _FAULTS.items()
        ]
    print(*table([["Seconds from the promotion", "Redis", "Valkey"], *rows]), sep="\n")


if __name__ == "__main__":
    main()
