"""Remit's side of the workload: sessions of five writes in a row. Prints one line of JSON.

Times and counts come from the ledger. One write's time is the gap between two arrivals there.
"""

import asyncio
import json
import random
import secrets
import statistics
import time
from itertools import count, pairwise

import click
import httpx
import uvloop

import remit
from benchmarks.peers.app import LEDGER, credit

WRITES = 5


class Book:
    """One measurement's share of the ledger."""

    def __init__(self, client):
        self._client, self._name = client, secrets.token_hex(4)
        self._numbers, self._finished = count(), []

    async def session(self):
        name = f"{self._name}-{next(self._numbers)}"
        async with self._client.task(name, agent="clerk") as run:
            for n in range(WRITES):
                await run.step(f"credit-{n}").call(credit, self._name, f"{name}.{n}", 100 + n)
        self._finished.append(name)

    async def in_lanes(self, lanes, seconds):
        """Each lane begins a session when its last has ended."""
        until = time.monotonic() + seconds

        async def lane():
            await self.session()
            while time.monotonic() < until:
                await self.session()

        await asyncio.gather(*(lane() for _ in range(lanes)))

    async def at_rate(self, writes_per_s, seconds):
        """Sessions arrive at random, however slow the earlier ones are."""
        chance, due = random.Random(0), time.monotonic()
        async with asyncio.TaskGroup() as sessions:
            for _ in range(int(seconds * writes_per_s / WRITES)):
                due += chance.expovariate(writes_per_s / WRITES)
                if (early_s := due - time.monotonic()) > 0:
                    await asyncio.sleep(early_s)
                sessions.create_task(self.session())

    def close(self, took_s):
        arrivals = httpx.delete(f"{LEDGER}/{self._name}", trust_env=False).json()
        sessions = [[f"{name}.{n}" for n in range(WRITES)] for name in self._finished]
        counts = {entry: len(times) for entry, times in arrivals.items()}
        if counts != {entry: 1 for entries in sessions for entry in entries}:
            raise click.ClickException("The ledger does not hold each write exactly once.")
        gaps = [arrivals[b][0] - arrivals[a][0] for each in sessions for a, b in pairwise(each)]
        centiles = statistics.quantiles(gaps, n=100, method="inclusive")
        return {
            "sessions": len(sessions),
            "calls_per_s": round(len(arrivals) / took_s),
            "call_p50_ms": round(1000 * centiles[49], 2),
            "call_p99_ms": round(1000 * centiles[98], 2),
        }


async def measure(lanes, rate, seconds):
    async with remit.connect() as client:
        warm_up, book = Book(client), Book(client)
        await warm_up.in_lanes(max(lanes, 10), 0)
        warm_up.close(1)
        began = time.monotonic()
        await (book.at_rate(rate, seconds) if rate else book.in_lanes(lanes, seconds))
        return book.close(time.monotonic() - began)


@click.command()
@click.option("--lanes", default=1, help="Sessions in flight.")
@click.option("--rate", default=0, help="Offer this many writes a second instead.")
@click.option("--seconds", default=6.0)
def main(lanes, rate, seconds):
    print(json.dumps(uvloop.run(measure(lanes, rate, seconds))))


if __name__ == "__main__":
    main()
