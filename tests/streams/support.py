import asyncio
import itertools
import os
import signal
from contextlib import asynccontextmanager, contextmanager

from remit.schemas.partitions import partition_of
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


def events(settings, kind):
    return [event for event in checked_events(settings) if isinstance(event, kind)]


def assert_one_chain(settings):
    assert list(checked_events(settings))
