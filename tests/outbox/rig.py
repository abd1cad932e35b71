"""A real worker and kernel in virtual time, joined by a network that never fails."""

import asyncio
import functools

import remit
from remit.kernel.partition.ports import HearsAll
from remit.outbox.worker import Worker
from remit.schemas.codec import encode
from remit.schemas.envelopes import Record
from remit.schemas.keys import WORKER, Purpose
from remit.schemas.tasks import StartRun
from tests.kernel.scene import ALLOW_ALL, NAMESPACE, START_MS, TASK, Scene, propose
from tests.simulation.loop import VirtualLoop, now_s


def in_virtual_time(test):
    async def then_stop(work):
        try:
            await work
        finally:
            for task in (others := asyncio.all_tasks() - {asyncio.current_task()}):
                task.cancel()
            await asyncio.gather(*others, return_exceptions=True)

    @functools.wraps(test, assigned=("__name__", "__module__"))
    def run(*args, **kwargs):
        loop = VirtualLoop()
        try:
            loop.run_until_complete(then_stop(test(*args, **kwargs)))
        finally:
            loop.close()

    return run


def open_app(folder):
    (policy := folder / "policy.cedar").write_text(ALLOW_ALL)
    app = remit.App("test", policy=policy)
    app.cap(remit.Budget(repeats=1_000))  # these tests make one call many times
    return app


class Rig(HearsAll):
    """It is the worker's `Publisher`. `applied` is the app in force, if not the worker's own."""

    namespace, partitions = NAMESPACE, 1

    def __init__(self, app, applied=None):
        self.scene = Scene(app=applied or app).given(StartRun(TASK))
        self._key = self.scene.key_of(WORKER)
        self.worker = Worker(app, self._key, self, self.scene.vault, self.clock)
        self.worker.own(frozenset({0}))
        self.orders = []
        self._ticking = asyncio.create_task(self._tick())

    def clock(self):
        self.scene.now_ms = START_MS + int(now_s() * 1000)
        return self.scene.now_ms

    def propose(self, tool, *steps):
        self.clock()
        for step in steps or ["step"]:
            self._pass_on(self.scene.when(propose(tool, step=str(step))))

    async def ending(self, step="step", within_s=600):
        async with asyncio.timeout(within_s):
            while not self.scene.op(str(step)).is_final:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        return self.scene.op(str(step))

    async def publish(self, record):
        self.clock()
        self._pass_on(self.scene.receives(record))

    def record_of(self, order):
        value = encode(order)
        return Record(0, b"", value, self._key.sign(Purpose.ORDER, NAMESPACE, value))

    def _pass_on(self, then):
        self.orders += then.orders
        for order in then.orders:
            asyncio.get_running_loop().call_soon(self.worker.receive, self.record_of(order))

    async def _tick(self):
        while True:
            await asyncio.sleep(0.1)
            self.clock()
            self._pass_on(self.scene.after(0))
