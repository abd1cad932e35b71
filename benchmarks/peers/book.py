"""The loads that any system can be put under. It needs only the standard library.

Times and counts come from the ledger. One write's time is the gap between two arrivals there.
"""

import asyncio
import json
import random
import secrets
import statistics
import time
from collections import defaultdict
from itertools import count, pairwise
from urllib.request import ProxyHandler, Request, build_opener

LEDGER = "http://127.0.0.1:18400/runs"
WRITES = 5


class Book:
    """One measurement's share of the ledger. `run(book, name)` makes one session's writes."""

    def __init__(self, run, name=None, pause_s=0):
        self._run, self.name, self._pause_s = run, name or secrets.token_hex(4), pause_s
        self._numbers, self._finished = count(), []
        self._paused = defaultdict(float)

    async def session(self):
        name = f"{self.name}-{next(self._numbers)}-{secrets.token_hex(2)}"
        await self._run(self, name)
        self._finished.append(name)

    async def pause_after(self, entry):
        """The time that this really takes is left out of the next write's."""
        if self._pause_s and not entry.endswith(f".{WRITES - 1}"):
            began = time.monotonic()
            await asyncio.sleep(self._pause_s)
            self._paused[entry] = time.monotonic() - began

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
        emptying = Request(f"{LEDGER}/{self.name}", method="DELETE")
        with build_opener(ProxyHandler({})).open(emptying) as answer:
            arrivals = json.load(answer)
        sessions = [[f"{name}.{n}" for n in range(WRITES)] for name in self._finished]
        counts = {entry: len(times) for entry, times in arrivals.items()}
        if counts != {entry: 1 for entries in sessions for entry in entries}:
            raise SystemExit("The ledger does not hold each write exactly once.")
        gaps = [
            arrivals[later][0] - arrivals[earlier][0] - self._paused[earlier]
            for each in sessions
            for earlier, later in pairwise(each)
        ]
        centiles = statistics.quantiles(gaps, n=100, method="inclusive")
        return {
            "sessions": len(sessions),
            "calls_per_s": round(len(arrivals) / took_s),
            "call_p50_ms": round(1000 * centiles[49], 2),
            "call_p99_ms": round(1000 * centiles[98], 2),
        }


async def measure(run, *, lanes, rate, seconds, pause_s, name=None):
    warm_up, book = Book(run, name), Book(run, name, pause_s)
    await warm_up.in_lanes(max(lanes, 10), 0)
    warm_up.close(1)
    began = time.monotonic()
    await (book.at_rate(rate, seconds) if rate else book.in_lanes(lanes, seconds))
    return book.close(time.monotonic() - began)
