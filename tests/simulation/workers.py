"""Workers: the production class, on machines that fail."""

import asyncio

from remit.outbox.worker import Worker
from tests.simulation.loop import Process, current_process, later
from tests.simulation.network import PING_TIMEOUT_S
from tests.simulation.topics import PARTITIONS, WORKER


class Fleet:
    """The workers. Each hears of a rebalance in its own time, so two may own one partition."""

    def __init__(self, app, topics, routes, vault, dice):
        self._topics, self._routes, self._vault, self._dice = topics, routes, vault, dice
        self._app, self.ever, self._callers = app, [], {}
        self.live = [self._start() for _ in range(dice.apart("workers").randint(1, 3))]
        topics.readers += [self._reader(place) for place in range(len(self.live))]
        self.rebalance()

    def _start(self):
        process = Process(self._dice.skew_ms())
        app, key = self._app, self._topics.keys[WORKER]
        caller = self._callers[process] = self._routes.caller(process, hears=False)
        worker = Worker(app, key, caller, self._vault, process.clock, self._dice.new_id)
        caller.on_order, caller.introduction = worker.receive, worker.introduction
        caller.present(key)
        process.call(self._keep_beating, process, worker)
        self.ever.append((process, worker))
        return process, worker

    def _keep_beating(self, process, worker):
        if (caller := self._callers[process]).tasks:
            caller.broadcast(worker.heartbeat())
            asyncio.get_running_loop().call_later(1.5, self._keep_beating, process, worker)

    def _own(self, process, worker, share):
        worker.own(frozenset())
        worker.own(share)
        self._callers[process].broadcast(worker.heartbeat())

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
            process.call(self._own, process, worker, share)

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
            self._callers[victim[0]].hang_up()
            self.live[self.live.index(victim)] = self._start()
            later(self._dice.up_to(10), self.rebalance)

    def freeze(self, victim=None):
        frozen = victim or self._dice.choice(self.live)
        frozen[0].stop()
        later(self._dice.up_to(6), self.rebalance)
        later(for_s := self._dice.uniform(0, 40), self._thaw, frozen)
        if for_s > PING_TIMEOUT_S:
            later(PING_TIMEOUT_S, self._callers[frozen[0]].hang_up)

    def _thaw(self, frozen):
        if frozen in self.live:
            frozen[0].go_on()
            later(self._dice.up_to(3), self.rebalance)
