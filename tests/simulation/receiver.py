"""The outside world, where effects are counted. It gives no more than each kind promises."""

import asyncio
from collections import defaultdict
from contextvars import ContextVar
from decimal import Decimal
from typing import NamedTuple

import remit
from tests.simulation.dice import LONGEST_DELAY_S
from tests.simulation.loop import later, now_s

TIMEOUT_S, SETTLE_S, WINDOW_S = 3, 6, 40
RECEIVER = ContextVar("receiver")


class Request(NamedTuple):
    kind: str
    key: str
    attempt: int
    order: str
    cents: int
    tip: Decimal
    undoes: str | None
    price: int | None  # as its facts had it
    at_s: float


class Receiver:
    def __init__(self, dice):
        self._dice = dice
        self.requests = []
        self.effects = []
        self.landed_s = {}  # by effect
        self.on_write = self.on_effect = lambda _: None
        self.said = defaultdict(list)  # by the bank, of each write that finishes later
        self.prices = defaultdict(int)
        self.reads = defaultdict(list)  # when each order was seen to have each price
        self.failed_reads = set()
        self._barred = defaultdict(int)
        self._first_seen_s = {}

    async def write(self, kind, op, order, cents, tip):
        """The body of every write tool."""
        dice, price = self._dice, op.facts and op.facts["price"]
        request = Request(kind, op.key, op.attempt, order, cents, tip, op.undoes, price, now_s())
        self.requests.append(request)
        self.on_write(op.key)
        pause_s = dice.up_to(TIMEOUT_S - 0.01) if dice.strikes("slow send", 0.3) else 0.001
        send_at_s = now_s() + pause_s
        reply, travel_s = asyncio.get_running_loop().create_future(), 0.01
        try:
            await asyncio.sleep(pause_s)
        finally:
            # A thawed worker sends before its time-out can fire. Only a fence promises to hold.
            was_frozen = now_s() > send_at_s + 0.001
            if was_frozen and kind == "fence":
                dice.seen["sent after a freeze"] += 1
                later(travel_s, self._apply, request)
        if was_frozen:
            raise ConnectionError("closed while the worker was frozen")

        if dice.strikes("late landing", 0.25):
            is_unbounded = kind == "fence" and dice.random() < 0.5
            travel_s = dice.late_s(dice.up_to(LONGEST_DELAY_S if is_unbounded else SETTLE_S))
            if dice.strikes("gateway gave up", 0.4):
                reply.set_exception(ConnectionError("504"))
        if not dice.strikes("lost request", 0.1):
            later(travel_s, self._land, request, reply)
        return await reply

    def _land(self, request, reply):
        error = self._apply(request)
        if reply.done() or self._dice.strikes("lost reply", 0.12):
            return
        if self._dice.strikes("500", 0.1):
            error = ConnectionError("500")
        reply.set_exception(error) if error else reply.set_result("paid")

    def _apply(self, request):
        """A no speaks only for this request: it comes before any look at the key."""
        if self._dice.strikes("busy", 0.2):
            return remit.Retry("busy")
        if self._dice.strikes("refused", 0.04):
            return remit.Refused("no")
        if request.attempt <= self._barred[request.key]:
            self._dice.seen["barred by the fence"] += 1
            return remit.Retry("barred")
        if request.kind == "idempotent":
            if now_s() - self._first_seen_s.get(request.key, -WINDOW_S) < WINDOW_S:
                self._dice.seen["known key"] += 1
                return None
            self._first_seen_s[request.key] = now_s()
        self.effects.append(request)
        self.landed_s[request] = now_s()
        self.on_effect(request)
        return None

    async def probe(self, kind, op):
        await asyncio.sleep(self._dice.delay_s("slow probe"))
        if self._dice.strikes("failed probe", 0.15):
            raise ConnectionError("503")
        found = self.look(kind, op.key, op.attempt)
        await asyncio.sleep(self._dice.delay_s("slow probe"))
        return "paid" if found else None

    def look(self, kind, key, attempt):
        if kind == "fence":
            self._barred[key] = max(self._barred[key], attempt)
        return any(effect.key == key for effect in self.effects)

    def raise_prices(self):
        for order in self.prices:
            self.prices[order] += 1

    async def price(self, order):
        if self._dice.strikes("failed read", 0.1):
            self.failed_reads.add(order.upper())
            raise ConnectionError("503")
        self.prices[order] += self._dice.strikes("changed facts", 0.1)
        self.reads[order, self.prices[order]].append(now_s())
        return self.prices[order]
