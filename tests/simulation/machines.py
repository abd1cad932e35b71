"""Deciders and workers: the production classes, on machines that fail."""

import asyncio
from contextlib import suppress

from remit.kernel.drafting.opened import Unreadable
from remit.kernel.memory import MemoryStore
from remit.kernel.partition.ledger import Ledger, Position
from remit.kernel.partition.lookups import AtOnce
from remit.kernel.partition.turns import Partition
from remit.outbox.worker import Worker
from tests.simulation.app import EVERY_RELEASE
from tests.simulation.loop import Process, current_process, later
from tests.simulation.topics import KEYRING, PARTITIONS, WORKER


class Decider:
    """One partition's owners, one after another. Kafka's fence is taken as given: an owner that
    has lost the partition is one whose batch is not committed."""

    def __init__(self, number, topics, vault, dice):
        self._number, self._topics, self._vault, self._dice = number, topics, vault, dice

    async def run(self):
        while True:
            self._take_over()
            while await self._turn():
                await self._wait()
            await asyncio.sleep(self._dice.up_to(8))

    def check_replay(self):
        replica = self._topics.replicas[self._number]
        live = self._ledger.store.rows, self._ledger.position
        assert live == (replica.store.rows, replica.position), "replay differs from the live state"

    def _take_over(self):
        self._clock = Process(self._dice.skew_ms()).clock
        self._ledger = Ledger(self._number, KEYRING, MemoryStore(), Position())
        for record in self._topics.events[self._number]:
            self._ledger.restore(record)
        self._partition = Partition(self._ledger, PARTITIONS, AtOnce(self._vault, self._refresh))
        self._refresh()

    def _refresh(self):
        self._control = self._topics.control
        return self._control

    def _waiting(self):
        start = self._ledger.position.next_command
        return self._topics.commands[self._number][start : start + self._dice.randint(1, 40)]

    async def _turn(self):
        """Return whether this owner lives on."""
        dice, topics = self._dice, self._topics
        if not dice.strikes("lagging control", 0.3):
            self._refresh()
        try:
            batch = self._partition.turn(self._waiting(), self._control, self._clock())
        except Unreadable:  # the older format cannot record that work waits for the blob store
            assert not self._control.has_switched, "an outage stopped a partition"
            await asyncio.sleep(1)
            return False
        if not batch.decisions:
            return True
        if dice.strikes("slow commit", 0.02):
            await asyncio.sleep(dice.up_to(5))
        if dice.strikes("crash before the commit", 0.012):
            return False
        topics.commit(self._number, batch)
        if dice.strikes("crash after the commit", 0.012):
            self.check_replay()
            return False
        for command in batch.commands:
            topics.send(command)
        return True

    async def _wait(self):
        news = self._topics.has_news[self._number]
        news.clear()
        if self._waiting() or self._partition.has_nudges:
            return
        due_ms = self._ledger.store.next_due_ms
        wait_s = 60 if due_ms is None else (due_ms - self._clock() + 1) / 1000
        with suppress(TimeoutError):
            async with asyncio.timeout(min(wait_s, 60)):
                await news.wait()


class Fleet:
    """The workers. Each hears of a rebalance in its own time, so two may own one partition."""

    def __init__(self, topics, vault, dice):
        self._topics, self._vault, self._dice = topics, vault, dice
        self.ever = []
        self.live = [self._start() for _ in range(dice.randint(1, 3))]
        topics.readers += [self._reader(place) for place in range(len(self.live))]
        self.rebalance()

    def _start(self):
        process = Process(self._dice.skew_ms())
        app, key = EVERY_RELEASE, self._topics.keys[WORKER]
        worker = Worker(app, key, self._topics, self._vault, process.clock, self._dice.new_id)
        self.ever.append((process, worker))
        return process, worker

    def _reader(self, place):
        def read(order):
            process, worker = self.live[place]
            process.call(worker.receive, order)

        return read

    def rebalance(self):
        awake = [each for each in self.live if not each[0].is_stopped]
        owners = [self._dice.choice(awake or self.live) for _ in range(PARTITIONS)]
        for each in self.live:
            process, worker = each
            share = frozenset(number for number, owner in enumerate(owners) if owner is each)
            process.call(worker.own, frozenset())
            process.call(worker.own, share)

    def strike_the_writer(self):
        """Called as a write starts, which is when a fault does most harm."""
        writer = next(each for each in self.live if each[0] is current_process())
        if self._dice.strikes("freeze in a write", 0.05):
            self.freeze(writer)
        elif self._dice.strikes("crash in a write", 0.03):
            later(self._dice.up_to(0.02), self.crash, writer)

    def crash(self, victim=None):
        if (victim := victim or self._dice.choice(self.live)) in self.live:
            victim[0].stop()
            self.live[self.live.index(victim)] = self._start()
            later(self._dice.up_to(10), self.rebalance)

    def freeze(self, victim=None):
        frozen = victim or self._dice.choice(self.live)
        frozen[0].stop()
        later(self._dice.up_to(6), self.rebalance)
        later(self._dice.uniform(0, 40), self._thaw, frozen)

    def _thaw(self, frozen):
        if frozen in self.live:
            frozen[0].go_on()
            later(self._dice.up_to(3), self.rebalance)
