"""The whole runtime in memory, with a clock that a test moves. No Kafka, no Redis."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from pydantic import SecretStr

from remit.kernel.app import App
from remit.kernel.memory import MemoryLog
from remit.kernel.ports import wall_clock
from remit.kernel.views import S, View
from remit.outbox.worker import Worker
from remit.projections import checks
from remit.streams.client import Client
from remit.streams.settings import Settings

__all__ = ["Runtime", "runtime"]


class Runtime:
    """`client` is a real client. Behind it run the real kernel and the real worker."""

    def __init__(self, app: App) -> None:
        self._app, self._ahead_ms = app, 0
        self._settings = Settings.model_construct(
            root_secret=SecretStr(secrets.token_hex(32)),
            blobs=f"memory://{secrets.token_hex(8)}",
            dev=True,
        )
        self._vault = self._settings.vault()
        self._log = MemoryLog(
            self._settings.keyring(), self._vault, self._now_ms, handlers=app.handlers()
        )
        self.client = Client(self._log, self._settings, self._vault, self._now_ms)

    def _now_ms(self) -> int:
        return wall_clock() + self._ahead_ms

    async def _start(self) -> None:
        await self.client.human("admin").apply(self._app)
        key = await self.client.identity.key("system", "worker")
        self._worker = Worker(self._app, key, self._log, self._vault, self._now_ms)
        self._log.workers.append(self._worker.receive)
        self._worker.own(frozenset(range(self._log.partitions)))

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(0.01)
            self._log.run()

    def view(self, view: View[S]) -> dict[str, S]:
        """Each session's state so far. Raises unless the fold gives the same result every time."""
        log = {number: [list(records)] for number, records in enumerate(self._log.events)}
        checks.require_deterministic(view, self._vault, lambda number: log[number], list(log))
        return checks.states(view, self._vault, log.values())

    async def advance(self, seconds: float) -> None:
        """Move the clock on, stopping at each timer for the work that it starts."""
        until_ms = self._now_ms() + round(seconds * 1000)
        while True:
            self._log.run()
            while self._worker.tasks:
                await asyncio.wait(self._worker.tasks)
                self._log.run()
            if self._now_ms() >= until_ms:
                return
            timers = (store.next_due_ms for store in self._log.stores.values())
            next_ms = min([until_ms, *filter(None, timers)])
            self._ahead_ms += max(0, next_ms - self._now_ms())


@asynccontextmanager
async def runtime(app: App) -> AsyncIterator[Runtime]:
    it = Runtime(app)
    await it._start()
    ticking = asyncio.create_task(it._tick())
    try:
        yield it
    finally:
        tasks = [ticking, *it._worker.tasks]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
