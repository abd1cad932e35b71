"""A namespace of a given size, with a process for each role, and the work that is timed on it."""

import asyncio
import itertools
import random
import shutil
import time
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager

import psutil

import remit
from benchmarks.scale_app import NAME, NEEDS_A_HUMAN, app, pay
from remit.infra.roles import ROLES
from remit.projections.queries.views import Views
from remit.schemas.partitions import PARTITION, Sync
from remit.streams import log
from tests.cluster import apply, role_process, start_ready

LANES = 256


async def in_lanes(work, items, lanes=LANES):
    async def lane(shared):
        for item in shared:
            await work(item)

    await asyncio.gather(*map(lane, [iter(items)] * lanes))


class Namespace:
    def __init__(self, settings, client, roles):
        self._settings, self._client, self._roles = settings, client, roles
        self._numbers, self._chance = itertools.count(), random.Random(1)
        self.sessions, self.peak_mb = 0, Counter()

    async def open_sessions(self, count):
        """Each is left waiting for an approval."""

        async def hold(number):
            async with self._client.task(f"ticket-{number}", agent="clerk") as run:
                held = await run.step("large").submit(pay, number=NEEDS_A_HUMAN)
                assert isinstance(held, remit.Pending), held

        await in_lanes(hold, range(count), 4 * LANES)
        self.sessions = count

    async def write_across_sessions(self, count):
        await in_lanes(self._write_in_any_session, range(count))

    async def _write_in_any_session(self, _):
        task, session = next(self._numbers), self._chance.randrange(self.sessions)
        async with self._client.task(str(task), agent="clerk", session=f"ticket-{session}") as run:
            await run.step("small").call(pay, number=1)

    async def write_in_one_session(self, count):
        async with self._client.task("long", agent="clerk") as run:
            numbers = itertools.islice(self._numbers, count)
            await in_lanes(lambda n: run.step(str(n)).call(pay, number=n), numbers, 64)

    async def cost_of(self, work):
        """Each role's CPU seconds until the views show the work, and how many commands it took."""
        before = await self._meters()
        await work
        after = await self._meters()
        return Counter({name: after[name] - before[name] for name in after})

    async def _meters(self):
        settings = self._settings
        async with Views(settings) as views:
            await views.catch_up(timeout_s=600)
        cpu_s = {name: sum(process.cpu_times()[:4]) for name, process in self._processes()}
        numbers = list(range(settings.partitions))
        ends = await asyncio.to_thread(log.ends, settings, "events", numbers)
        return cpu_s | {"commands": sum(ends.values())}  # with a few markers of commits

    async def takeover_s(self, load_s, *, empty_disk):
        """From SIGKILL under full load until a new process has answered on every partition."""
        is_over = asyncio.Event()
        load = asyncio.create_task(in_lanes(self._write_in_any_session, iter(is_over.is_set, True)))
        await asyncio.sleep(load_s)
        killed_s, decider = time.monotonic(), self._roles["decider"]
        decider.kill()
        if empty_disk:
            shutil.rmtree(self._settings.home / "decider")
        decider.start()
        is_over.set()
        link, root = self._client.link, self._settings.keyring().root
        numbers = range(self._settings.partitions)
        await asyncio.gather(*(link.ask(root, f"{PARTITION}{n}", Sync(0)) for n in numbers))
        took_s = time.monotonic() - killed_s
        await load
        return took_s

    def files_mb(self):
        return sum(each.stat().st_size for each in self._settings.home.glob("decider/*.db")) / 1e6

    async def watch_memory(self):
        while True:
            for name, process in self._processes():
                self.peak_mb[name] = max(self.peak_mb[name], process.memory_info().rss / 1e6)
            await asyncio.sleep(0.1)

    def _processes(self):
        return ((name, psutil.Process(child.pid)) for name, child in self._roles.items())


@asynccontextmanager
async def running(app, name, settings, role_names):
    """Gives a client, and a process for each role."""
    await apply(app, settings)
    async with AsyncExitStack() as stack:
        client = await stack.enter_async_context(remit.connect(settings))
        await client.identity.key("agent", "clerk")
        roles = {role: role_process(name, settings, role) for role in role_names}
        for child in roles.values():
            stack.callback(child.kill)
        await start_ready(*roles.values())
        yield client, roles


@asynccontextmanager
async def namespace(settings):
    async with running(app, NAME, settings, ROLES) as (client, roles):
        it = Namespace(settings, client, roles)
        watching = asyncio.create_task(it.watch_memory())
        try:
            yield it
        finally:
            watching.cancel()
