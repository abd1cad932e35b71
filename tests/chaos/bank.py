"""The receiver's side of writes that finish later: it settles each, and calls a worker back."""

import asyncio
from collections import Counter
from contextlib import suppress

import aiohttp

from tests.chaos.terms import CALLBACK_TOKEN

CALLBACKS = ("calls back early", "calls back twice", "calls back late", "never calls back")
BOUNCES = "bounces it"
_BOUNCE_EVERY, _TRIES = 5, 20


class Bank:
    def __init__(self, random, workers, spawn):
        self._random, self._workers, self._spawn = random, workers, spawn
        self.words, self.confirmed, self.mischief = {}, Counter(), Counter()
        self.recorded = 0  # callbacks that were answered with 200
        self._taken = 0

    def take(self, write, key):
        self._taken += 1
        self.mischief[how := CALLBACKS[self._taken % len(CALLBACKS)]] += 1
        self._spawn(self._settle(write, key, how, bounces=self._taken % _BOUNCE_EVERY == 0))

    async def _settle(self, write, key, how, *, bounces):
        if how != "calls back early":  # which is before the write itself is answered
            await asyncio.sleep(self._random.uniform(0.5, 3))
        word = self.words[key] = {"key": key, "write": write, "bounced": bounces}
        self.confirmed[write] += not bounces
        self.mischief[BOUNCES] += bounces
        if how == "calls back late":  # a poll has most likely found it by then
            await asyncio.sleep(8)
        for _ in range({"calls back twice": 2, "never calls back": 0}.get(how, 1)):
            await self._call_back(word)

    async def _call_back(self, word):
        timeout, headers = aiohttp.ClientTimeout(total=5), {"token": CALLBACK_TOKEN}
        for _ in range(_TRIES):
            url = f"{self._random.choice(self._workers)}/callbacks/from_bank"
            with suppress(aiohttp.ClientError, TimeoutError):
                async with aiohttp.request(
                    "POST", url, json=word, headers=headers, timeout=timeout
                ) as reply:
                    if reply.status == 200:
                        self.recorded += 1
                        return
            await asyncio.sleep(1)
