"""Writes that finish later: a bank that confirms or bounces them, and an agent that pays by it."""

import asyncio
import json
from collections import defaultdict

from remit.outbox.callbacks import Callbacks
from remit.schemas.settlements import Settle
from tests.simulation.actors import Actor, Caller
from tests.simulation.app import EVERY_RELEASE, WIRE
from tests.simulation.loop import now_s
from tests.simulation.topics import LEAD, VAULT, WORKER

SESSION = "wires"
_FATES = (["confirmed"], ["confirmed"], ["bounced"], ["confirmed", "bounced"])


class Bank(Actor):
    """It posts to the production `Callbacks`. Its words come early, late, twice or not at all."""

    def __init__(self, topics, routes, dice, receiver):
        super().__init__(topics, routes, dice)
        self._receiver, self._bounced_s, self.busy = receiver, {}, set()
        self._callbacks = Callbacks(
            EVERY_RELEASE, topics.keys[WORKER], self._link, VAULT, self._find
        )
        receiver.on_effect = self._take

    async def run(self):
        """The human who is asked about an overdue write, and looks it up."""
        while True:
            await asyncio.sleep(20)
            for (session, key), op in self._topics.ops.items():
                if op.status == "accepted" and op.escalated and (said := self._receiver.said[key]):
                    self._send(LEAD, session, Settle(key, said[0]))

    async def _find(self, key):
        return SESSION if (SESSION, key) in self._topics.ops else None

    def _take(self, effect):
        if effect.kind == WIRE:
            self._spawn(self._settle(effect.key))

    def _spawn(self, work):
        self.busy.add(task := asyncio.create_task(work))
        task.add_done_callback(self.busy.discard)

    async def _settle(self, key):
        dice, said = self._dice, self._receiver.said[key]
        for word in dice.choice(_FATES):
            if not dice.strikes("early callback", 0.2):
                await asyncio.sleep(dice.up_to(25))
            said.append(word)
            if word == "bounced":
                self._bounced_s[key] = now_s()
            # A poll makes up for a lost callback, but polling ends at a confirmation.
            if len(said) > 1 or not dice.strikes("lost callback", 0.2):
                self._spawn(self._call_back(key, word, dice.delay_s("late callback", 0.2)))
            if dice.strikes("repeated callback", 0.3):
                self._spawn(self._call_back(key, word, dice.up_to(30)))

    async def _call_back(self, key, word, delay_s):
        await asyncio.sleep(delay_s)
        body = json.dumps({"key": key, "word": word}).encode()
        while (await self._callbacks.receive("from_bank", {}, body)).status != 200:  # noqa: ASYNC110
            await asyncio.sleep(5)

    def check(self):
        ops, by_order = self._topics.ops, defaultdict(list)
        for effect in (each for each in self._receiver.effects if each.kind == WIRE):
            said, status = self._receiver.said[effect.key], ops[SESSION, effect.key].status
            expected = "bounced" if "bounced" in said else "executed"
            assert status == expected, f"false receipt: it is {status}, and the bank said {said}"
            self._dice.seen[f"wire {' and '.join(said)}"] += 1
            for earlier in by_order[effect.order]:
                landed_s = self._receiver.landed_s[effect]
                is_back = self._bounced_s.get(earlier, float("inf")) <= landed_s
                assert is_back, f"an order was paid again before it had bounced: {effect}"
                self._dice.seen["wire made again"] += 1
            by_order[effect.order].append(effect.key)


class Payer(Caller):
    """It pays one order again and again, so only `once_per` and the bounces decide how often."""

    async def run(self):
        for number in range(4):
            await asyncio.sleep(self._dice.up_to(20))
            await self._call(f"wire-{number}", WIRE, {"order": "W1", "cents": 5})
