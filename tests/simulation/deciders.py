"""Deciders: the production `Owner`, `Hub` and `BackgroundLookups`, on machines that fail."""

import asyncio
from collections import defaultdict
from contextlib import suppress
from functools import partial

from remit.streams.decider.hub import Hub
from remit.streams.decider.lookups import BackgroundLookups
from remit.streams.decider.owner import Owner
from remit.streams.decider.term import Shared
from tests.simulation.loop import Process, later
from tests.simulation.network import PING_TIMEOUT_S, connection
from tests.simulation.partition_log import Disk, fence
from tests.simulation.topics import KEYRING, PARTITIONS

HOSTS = 2


class Host:
    """One decider process, from its start until it dies."""

    def __init__(self, group, topics, vault, dice, disks):
        self._group, self._topics, self._dice, self.disks = group, topics, dice, disks
        self.process = Process(dice.skew_ms(), self._thread_s)
        self.owners, self.stores, self.connections = {}, {}, []
        self._share, self._has_news = frozenset(), asyncio.Event()
        clock = self.process.clock
        self._rules = rules = BackgroundLookups(self, vault, clock)
        self._hub = hub = Hub(KEYRING, PARTITIONS, rules, topics, clock, None)
        fencing = partial(fence, self, topics, dice)
        self._shared = Shared(KEYRING, PARTITIONS, fencing, rules, hub, clock)
        self._spawn(self._tend())
        self._spawn(self._belong())

    def refresh(self):
        if self._dice.strikes("unreadable control topic", 0.03):
            raise ConnectionError("the broker did not answer")
        return self._topics.control

    def assign(self, share):
        self._share = share
        self._has_news.set()

    def accept(self):
        """Return the caller's end of a new connection."""
        near, far = connection(self._dice, self._topics.witness.frame)
        self.connections.append(far)
        self._spawn(self._answer(far))
        return near

    def hang_up(self):
        for each in self.connections:
            each.cut()

    async def die(self):
        self._group.crash(self)
        await asyncio.Event().wait()

    def _thread_s(self):
        return self._dice.up_to(1.9) if self._dice.strikes("slow lookup", 0.1) else 0.002

    def _spawn(self, work):
        def start():
            asyncio.create_task(work).add_done_callback(self._reap)

        self.process.call(start)

    def _reap(self, task):
        if not task.cancelled() and task.exception():
            self._dice.report(task.exception())

    async def _answer(self, channel):
        with suppress(ConnectionError, TimeoutError):
            await self._hub.answer(channel)
        channel.cut()
        self.connections.remove(channel)

    async def _tend(self):
        while True:
            self._rules.keep_fresh()
            self._hub.tidy()
            for owner, _ in self.owners.values():
                assert not owner.failure, owner.failure
            await asyncio.sleep(1.01)

    async def _belong(self):
        while await self._has_news.wait():
            self._has_news.clear()
            for number in sorted(self.owners.keys() - self._share):
                owner, running = self.owners.pop(number)
                owner.stop()
                await running
            for number in sorted(self._share - self.owners.keys()):
                owner = Owner(number, self._shared)
                self.owners[number] = owner, asyncio.create_task(owner.run())


class Deciders:
    """The group. Each member hears of a rebalance in its own time, so a deposed owner goes on
    taking commands from the callers that are connected to it."""

    def __init__(self, topics, vault, dice):
        self._topics, self._vault, self._dice = topics, vault, dice
        self.ever, self._shares = [], {}
        self.live = [self._start(defaultdict(Disk)) for _ in range(HOSTS)]
        self.rebalance()

    def _start(self, disks):
        self.ever.append(host := Host(self, self._topics, self._vault, self._dice, disks))
        return host

    def rebalance(self):
        dice = self._dice
        awake = [host for host in self.live if not host.process.is_stopped]
        owners = [dice.choice(awake or self.live) for _ in range(PARTITIONS)]
        for host in self.live:
            self._shares[host] = frozenset(n for n, it in enumerate(owners) if it is host)
            is_late = host.owners.keys() - self._shares[host] and dice.strikes("deposed owner", 0.3)
            later(dice.up_to(8) if is_late else 0, self._tell, host)

    def _tell(self, host):
        host.assign(self._shares[host])

    def crash(self, victim=None):
        if (victim := victim or self._dice.choice(self.live)) in self.live:
            victim.process.stop()
            victim.hang_up()
            disks = defaultdict(Disk) if self._dice.strikes("lost disk", 0.1) else victim.disks
            self.live[self.live.index(victim)] = self._start(disks)
            later(self._dice.up_to(6), self.rebalance)

    def freeze(self):
        frozen, for_s = self._dice.choice(self.live), self._dice.uniform(0, 20)
        frozen.process.stop()
        if for_s > PING_TIMEOUT_S:
            later(PING_TIMEOUT_S, frozen.hang_up)
        later(self._dice.up_to(6), self.rebalance)
        later(for_s, self._thaw, frozen)

    def _thaw(self, frozen):
        if frozen in self.live:
            frozen.process.go_on()

    def cut_a_connection(self):
        if connections := self._dice.choice(self.live).connections:
            self._dice.choice(connections).cut()

    def check_replay(self):
        for number, replica in enumerate(self._topics.replicas):
            (store,) = [host.stores[number] for host in self.live if number in host.owners]
            live, replayed = (store.rows, store.position), (replica.store.rows, replica.position)
            assert live == replayed, "replay differs from the live state"
