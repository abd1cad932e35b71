"""The outside world, in a process of its own: it counts each write by its number, and misbehaves.

Only the `key` row deduplicates. The `fence` row applies any attempt that has not been barred.
"""

import asyncio
import random
import sys
import time
from collections import Counter

from aiohttp import web

from tests.chaos.bank import Bank
from tests.chaos.terms import LATEST_LANDING_S, ROWS, TIMEOUT_S, row_of

MISCHIEF = ("applies, then hangs", "applies, then returns 500", "lands it late", "drops it")


class Receiver:
    def __init__(self, seed, mischief_every, workers):
        self._random, self._every = random.Random(seed), mischief_every
        self._landed, self._requests, self._mischief = Counter(), Counter(), Counter()
        self._written, self._barred, self._late = {}, Counter(), set()
        self._first_s = {}  # when each write was first requested
        self._in_flight, self._bank = 0, Bank(self._random, workers, self._spawn)

    async def write(self, request):
        write = int(request.match_info["write"])
        sent = write, request.headers["Idempotency-Key"], int(request.headers["Remit-Attempt"])
        self._first_s.setdefault(write, time.time())
        mischief = self._next_mischief(row_of(write))
        if mischief == "lands it late":
            self._spawn(self._land_late(*sent))
        if mischief in ("lands it late", "drops it"):
            return web.Response(status=504)
        if not self._land(*sent):
            return web.Response(status=409)
        self._in_flight += 1
        hangs = mischief == "applies, then hangs"
        await asyncio.sleep(2 * TIMEOUT_S if hangs else self._random.uniform(0, 0.5))
        self._in_flight -= 1
        return web.json_response(write, status=500 if mischief else 200)

    def _spawn(self, work):
        self._late.add(task := asyncio.create_task(work))
        task.add_done_callback(self._late.discard)

    def _next_mischief(self, row):
        """Each row meets each kind in turn."""
        self._requests[row] += 1
        turn, rest = divmod(self._requests[row], self._every)
        if rest == 0:
            self._mischief[mischief := MISCHIEF[(turn + ROWS.index(row)) % len(MISCHIEF)]] += 1
            return mischief
        return None

    async def _land_late(self, write, key, attempt):
        # For the fence, often after the deadline, which is 2 s later than the time-out.
        latest_s = 4 * TIMEOUT_S if row_of(write) == "fence" else LATEST_LANDING_S
        await asyncio.sleep(self._random.uniform(TIMEOUT_S, latest_s))
        self._land(write, key, attempt)

    def _land(self, write, key, attempt):
        if attempt <= self._barred[key]:
            return False
        if row_of(write) == "later":  # it counts once it is confirmed
            self._bank.take(write, key)
        elif row_of(write) != "key" or key not in self._written:
            self._landed[write] += 1
        self._written[key] = write
        return True

    async def fence(self, request):
        key = request.headers["Idempotency-Key"]
        self._barred[key] = max(self._barred[key], int(request.headers["Remit-Attempt"]))
        return web.json_response(self._written.get(key))

    async def find(self, request):
        return web.json_response(self._written.get(request.match_info["key"]))

    async def word(self, request):
        return web.json_response(self._bank.words.get(request.match_info["key"]))

    async def pulse(self, _):
        requests = self._requests.total()
        return web.json_response({"requests": requests, "busy": self._in_flight + len(self._late)})

    async def counts(self, _):
        bank = self._bank
        counts = {"landed": self._landed + bank.confirmed, "requests": self._requests}
        counts |= {"mischief": self._mischief + bank.mischief, "callbacks": bank.recorded}
        return web.json_response(counts | {"first_s": self._first_s})


if __name__ == "__main__":
    port, seed, mischief_every = map(int, sys.argv[1:4])
    receiver, server = Receiver(seed, mischief_every, sys.argv[4:]), web.Application()
    server.router.add_post("/writes/{write}", receiver.write)
    server.router.add_post("/fence", receiver.fence)
    server.router.add_get("/keys/{key}", receiver.find)
    server.router.add_get("/words/{key}", receiver.word)
    server.router.add_get("/pulse", receiver.pulse)
    server.router.add_get("/counts", receiver.counts)
    web.run_app(
        server,
        host="127.0.0.1",
        port=port,
        backlog=2048,
        print=lambda _: print("ready", flush=True),
    )
