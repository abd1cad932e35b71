import asyncio
import itertools
import os
import signal
from contextlib import asynccontextmanager, closing, contextmanager

from remit.kernel.partition.ports import wall_clock
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision
from remit.schemas.partitions import partition_of
from remit.streams import log
from remit.streams.decider.control_follower import ControlFollower
from remit.streams.decider.hub import Hub
from remit.streams.decider.kafka_log import KafkaPartitions, KafkaRelay
from remit.streams.decider.lookups import BackgroundLookups
from remit.streams.decider.owner import Owner
from remit.streams.decider.term import Shared
from remit.streams.direct.sockets import listening
from remit.streams.kafka import topics
from tests.chaos.tally import checked_events
from tests.streams import till


def session_on(partition):
    return next(name for n in itertools.count() if partition_of(name := f"s{n}", 2) == partition)


async def pay(client, number, tool=till.pay, session=None, **more):
    async with client.task(f"task-{number}", agent="clerk", session=session) as run:
        return await run.step("pay").call(tool, number=number, **more)


async def pay_on_each_partition(client, first):
    return await asyncio.gather(*(pay(client, first + n, session=session_on(n)) for n in (0, 1)))


@asynccontextmanager
async def load(client, callers=8, **more):
    """Pay 0, 1, 2 and so on until the block ends. Gives those begun; a failed call raises."""
    begun, ending = [], asyncio.Event()

    async def keep_paying():
        while not ending.is_set():
            begun.append(number := len(begun))
            assert await pay(client, number, **more) == number

    async with asyncio.TaskGroup() as tasks:
        for _ in range(callers):
            tasks.create_task(keep_paying())
        yield begun
        ending.set()


@contextmanager
def frozen(child):
    os.kill(child.pid, signal.SIGSTOP)
    yield
    os.kill(child.pid, signal.SIGCONT)


async def nowhere():
    return []


@asynccontextmanager
async def lone_owner(settings, number):
    """An owner that belongs to no group, and so believes in itself whatever happens."""
    layout, keyring = topics.describe(settings), settings.keyring()
    with closing(ControlFollower(settings)) as follower:
        rules = BackgroundLookups(follower, settings.vault(), wall_clock)
        fence = KafkaPartitions(settings, layout.events_id, rules).fence
        hub = Hub(keyring, layout.partitions, rules, KafkaRelay(settings), wall_clock, nowhere)
        owner = Owner(number, Shared(keyring, layout.partitions, fence, rules, hub, wall_clock))
        running = asyncio.create_task(owner.run())
        try:
            async with listening(settings, hub.answer) as address:
                yield address
        finally:
            owner.stop()
            await running


def decisions(settings):
    return [decode(record.value, Decision) for record in log.everything(settings)]


def events(settings, kind):
    return [event for event in checked_events(settings) if isinstance(event, kind)]


def assert_one_chain(settings):
    assert list(checked_events(settings))
