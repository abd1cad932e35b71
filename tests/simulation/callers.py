"""Whoever sends commands or watches: the production `Router`, by one route or by both."""

import asyncio
from contextlib import suppress

from remit.schemas.errors import RefusalError
from remit.streams.link.requests import Link
from remit.streams.link.router import Router
from tests.simulation.deciders import HOSTS
from tests.simulation.topics import KEYRING, PARTITIONS

# A client with only an address has no way in before the switch.
_MIXES = (["topic"], ["both"], ["both", "direct"], ["topic", "both", "direct"])


class Routes:
    """Gives each caller a router. Some runs use only the topics, and some hardly use them."""

    def __init__(self, topics, deciders, dice):
        self._topics, self._deciders, self._dice = topics, deciders, dice
        self._mix = dice.apart("routes").choice(_MIXES)

    def caller(self, process, *, hears=True, route=None):
        route = route or self._dice.choice(self._mix)
        has_kafka = route != "direct" or not hears or not self._topics.control.has_switched
        caller = Caller(self._topics, self._dice, has_kafka=has_kafka, hears=hears)
        for place in range(HOSTS * (route != "topic")):
            process.call(self._start_dialling, caller, place)
        return caller

    def _start_dialling(self, caller, place):
        caller.tasks.append(asyncio.create_task(self._keep_dialling(caller, place)))

    async def _keep_dialling(self, caller, place):
        while True:
            if caller.keys and not (host := self._deciders.live[place]).process.is_stopped:
                channel = caller.channels[place] = host.accept()
                try:
                    with suppress(ConnectionError, RefusalError):
                        await caller.talk(channel)
                except Exception as error:
                    self._dice.report(error)
                channel.cut()
            await asyncio.sleep(0.1 + self._dice.up_to(3))


class Caller(Router):
    def __init__(self, topics, dice, *, has_kafka, hears):
        fallback = Fallback(topics, dice, self.hear if hears else None) if has_kafka else None
        super().__init__(KEYRING.namespace, PARTITIONS, fallback)
        self._topics, self._dice, self.tasks, self.channels = topics, dice, [], {}
        for number, partition in enumerate(topics.event_logs if hears else ()):
            self.start_at(number, partition.stable_end)
            if fallback:
                fallback.follow(number, partition.stable_end)

    async def publish(self, record):
        if self.is_direct(record.partition):
            if self._topics.holds_back(record):  # as if it had left before the route was there
                return
            if self._dice.strikes("copy by the topic", 0.05):
                self._topics.send(record)
        await super().publish(record)

    def hang_up(self):
        for channel in self.channels.values():
            channel.cut()


class Fallback:
    """The topics, as a client's Kafka library gives them."""

    def __init__(self, topics, dice, hear):
        self._topics, self._dice, self._hear, self._readers = topics, dice, hear, {}

    async def publish(self, record):
        self._topics.send(record)
        if not self._hear and self._dice.strikes("unacknowledged command", 0.03):
            raise ConnectionError("the broker did not answer")

    def follow(self, partition, since):
        if reader := self._readers.pop(partition, None):
            reader.cancel()
        if self._hear and since is not None:
            log = self._topics.event_logs[partition]
            self._readers[partition] = asyncio.create_task(self._read(log, since))

    async def _read(self, log, since):
        while True:
            while log.stable_end <= since:
                await log.has_news.wait()
            if self._dice.strikes("lagging reader", 0.02):
                await asyncio.sleep(self._dice.up_to(3))
            for record in log.read(since, since := log.stable_end, committed=True):
                self._hear(record)


def link_for(routes, process, route=None):
    return Link(routes.caller(process, route=route), process.clock)
