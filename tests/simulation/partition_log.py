"""An owner's `PartitionLog`: the model of Kafka, across a bad network, and a disk."""

import asyncio
import dataclasses
import math
from contextlib import asynccontextmanager

from remit.kernel.drafting.opened import Unreadable
from remit.kernel.memory import MemoryStore
from remit.kernel.partition.ledger import Position
from remit.streams.decider.ports import Shortened
from remit.streams.decider.takeover import Stopping
from remit.streams.decider.transaction import Overtaken
from tests.simulation.loop import later


class Disk:
    """What a decider's file holds: the rows as they stood at some commit."""

    def __init__(self):
        self.rows, self.timers, self.position, self.log_offset = {}, {}, Position(), 0


class Store(MemoryStore):
    def __init__(self, disk, dice):
        self._disk, self._dice = disk, dice
        self.rows, self._timers = dict(disk.rows), dict(disk.timers)
        self._position, self.log_offset = disk.position, disk.log_offset

    @property
    def position(self):
        return dataclasses.replace(self._position)

    @property
    def next_due_ms(self):
        return super().next_due_ms or math.inf

    def committed(self, position, log_offset, size):
        self._position, self.log_offset = dataclasses.replace(position), log_offset
        if self._dice.random() < 0.2:
            disk = self._disk
            disk.rows, disk.timers = dict(self.rows), dict(self._timers)
            disk.position, disk.log_offset = self._position, log_offset

    def shed(self):
        pass


@asynccontextmanager
async def fence(host, topics, dice, number):
    """An owner starts over after any error, so here is where one that is no fault gets seen."""
    await asyncio.sleep(dice.up_to(12) if dice.strikes("late fence", 0.1) else 0.02)
    log = Log(host, topics, dice, number)
    try:
        yield log
    except (OSError, Overtaken, Stopping):
        raise
    except Exception as error:
        # The older format cannot record that work waits for the blob store.
        is_older = isinstance(error, Unreadable) and not log.began_switched
        if not (is_older or (isinstance(error, Shortened) and log.is_understated)):
            dice.report(error)
        raise


class Log:
    pardoned = ()

    def __init__(self, host, topics, dice, number):
        self._host, self._topics, self._dice, self._number = host, topics, dice, number
        self._partition = partition = topics.event_logs[number]
        self._epoch = partition.fence()
        self.store = host.stores[number] = Store(host.disks[number], dice)
        self.end, self.commands_end = partition.end, len(topics.commands[number])
        self.began_switched = topics.control.has_switched
        self.is_understated = self.end > 0 and dice.strikes("understated end", 0.1)
        if self.is_understated:
            self.end = max(self.end - dice.choice([1, 2, 3, 5, 20]), 0)
        self._is_taking_over = True

    async def read(self, start, stop, *, committed):
        dice, partition = self._dice, self._partition
        await asyncio.sleep(dice.up_to(2) if dice.strikes("slow read", 0.1) else 0.005)
        while committed and partition.stable_end < stop:
            await partition.has_news.wait()
        records = partition.read(start, stop, committed=committed)
        middle = dice.randint(0, len(records))
        yield records[:middle]
        if dice.strikes("failed read of the log", 0.02):
            raise ConnectionError("the broker went away")
        await asyncio.sleep(0.001)
        yield records[middle:]

    async def commands(self, start):
        self._is_taking_over = False
        commands, news = self._topics.commands[self._number], self._topics.has_news[self._number]
        while True:
            while start >= len(commands):
                await news.wait()
            records = commands[start : start + self._dice.randint(1, 40)]
            start += len(records)
            yield records
            await asyncio.sleep(0.001)

    async def append(self, records):
        dice, partition, epoch = self._dice, self._partition, self._epoch
        await asyncio.sleep(dice.up_to(5) if dice.strikes("slow append", 0.01) else 0.001)
        if dice.strikes("lost append", 0.004):
            raise ConnectionError("the broker did not answer")
        if dice.strikes("append that lands later", 0.004):
            later(dice.up_to(2), self._land_unheard, records)
            raise ConnectionError("the broker did not answer")
        chance = 0.2 if self._is_taking_over else 0.02
        if len(records) > 1 and dice.strikes("partial batch", chance):
            partition.append(epoch, records[: dice.randrange(1, len(records))])
            raise ConnectionError("the broker went away")
        landed = partition.append(epoch, records)
        await asyncio.sleep(0.001)
        if dice.strikes("unacknowledged append", 0.004):
            raise ConnectionError("the broker did not answer")
        return landed

    def _land_unheard(self, records):
        try:
            self._partition.append(self._epoch, records)
        except ConnectionError:
            self._dice.seen["fenced append"] += 1

    async def commit(self):
        dice = self._dice
        await asyncio.sleep(dice.up_to(5) if dice.strikes("slow commit", 0.01) else 0.005)
        if self._is_taking_over and dice.strikes("crash while rolling forward", 0.15):
            await self._host.die()
        if dice.strikes("crash before the commit", 0.008):
            await self._host.die()
        self._partition.commit(self._epoch)
        dice.seen["roll-forward"] += self._is_taking_over
        if dice.strikes("crash after the commit", 0.004):
            await self._host.die()
        if dice.strikes("unacknowledged commit", 0.004):
            raise ConnectionError("the broker did not answer")
        await asyncio.sleep(0.005)

    async def find_end(self):
        return self._partition.end

    def rest(self):
        pass
