"""The whole runtime in memory, with a clock that a test moves. No Kafka, no Redis."""

import asyncio
import json
import math
import secrets
import shutil
import tempfile
import weakref
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import SecretStr

from remit.apps.app import App
from remit.apps.settlements import Endpoint
from remit.apps.views import S, View
from remit.insight.forecaster import Forecaster
from remit.kernel.memory import MemoryLog
from remit.kernel.partition.ports import wall_clock
from remit.outbox.callbacks import Callbacks
from remit.outbox.handlers import Handlers
from remit.outbox.worker import Worker
from remit.projections import checks
from remit.projections.inbox import Inbox, Waiting
from remit.projections.operations import Operations
from remit.projections.projection import Projection, steps_of
from remit.schemas.codec import decode, events_of
from remit.schemas.envelopes import Decision, Payload, Record
from remit.schemas.errors import RemitError
from remit.storage.blobs import Blobs, mark_of
from remit.streams.client.connection import Client
from remit.streams.settings import Settings

if TYPE_CHECKING:
    from remit.insight.trust import Trust
    from remit.projections.queries.views import InboxItem

__all__ = ["Runtime", "runtime"]

_GLANCE_S = 0.005


class Runtime:
    """`client` is a real client. Behind it run the real kernel and the real worker."""

    def __init__(self, app: App, now: datetime | None = None) -> None:
        self._app = app
        self._ahead_ms = round(now.timestamp() * 1000) - wall_clock() if now else 0
        self._settings = Settings.model_construct(
            root_secret=SecretStr(secrets.token_hex(32)),
            blobs=f"memory://{secrets.token_hex(8)}",
            dev=True,
        )
        Blobs(self._settings.blobs_url).write(mark_of(self._settings.namespace), b"")
        self._vault = self._settings.vault()
        self._vault.keeps_keys_s = 0  # the decider shares it, and must see an erasure at once
        self._log = MemoryLog(
            self._settings.keyring(), self._vault, self._now_ms, domain_tools=app.domain_tools()
        )
        self.client = Client(self._log, self._settings, self._vault, self._now_ms)

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(self._now_ms() / 1000, UTC)

    async def advance(self, seconds: float = 0, *, patience: float = 1) -> None:
        """Move the clock on, stopping at each timer for the work that it starts.

        Work that takes over `patience` seconds of real time is taken to hang, and left behind.
        """
        if not 0 <= seconds < 1e11:
            raise RemitError("The clock only moves forward, by a number of seconds.")
        until_ms, hung = self._now_ms() + round(seconds * 1000), set[asyncio.Task[None]]()
        while True:
            self._log.run()
            while working := self._working() - hung:
                before = sum(map(len, self._log.events))
                with suppress(TimeoutError):
                    async with asyncio.timeout(patience):
                        while left := working & self._working():
                            await asyncio.wait(left, timeout=_GLANCE_S)
                self._log.run()
                if working <= self._working() and before == sum(map(len, self._log.events)):
                    hung |= working
            if (now_ms := self._now_ms()) >= until_ms:
                return
            throttles = self._worker.all_throttles
            timers = [store.next_due_ms for store in self._log.stores.values()]
            timers += [now_ms + math.ceil(it.opens_in_s * 1000) for it in throttles if it.resting]
            step_ms = max(0, min([until_ms, *filter(None, timers)]) - now_ms)
            self._ahead_ms += step_ms
            for throttle in throttles:
                throttle.skip(step_ms / 1000)

    def _working(self) -> set[asyncio.Task[None]]:
        """Not those that wait for a rate or a circuit breaker: moving the clock frees them."""
        resting = {task for throttle in self._worker.all_throttles for task in throttle.resting}
        return {task for task in self._worker.tasks if not (task.done() or task in resting)}

    async def restart(self, app: App | None = None, *, accept_losses: Sequence[str] = ()) -> None:
        """Kill the deciders and the worker, and start new ones that have only the log.

        With an `app`, this is a deployment: it is applied, and the new worker runs it. If it is
        refused, as `Supervisor.apply` refuses one, the old app goes on running.
        """
        self._log.lacks_worker = lambda _: False  # not for the moment between two workers
        await self._apply(app or self._app, accept_losses)
        await self._kill_worker()
        self._app = app or self._app
        self._log.domain_tools = self._app.domain_tools()
        self._log.restart()
        await self._start_worker()

    async def callback(
        self, name: str, body: object, headers: Mapping[str, str] | None = None
    ) -> int:
        """Post JSON, or bytes, to one of the app's callbacks. Return the HTTP status.

        With `headers` its signature is checked. With none, it is taken to be genuine.
        """
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        key = await self.client.identity.key("system", "worker")
        callbacks = Callbacks(self._app, key, self.client.link, self._vault, self._session_of)
        if headers is None and name in callbacks.endpoints:
            endpoint, tools = callbacks.endpoints[name]
            callbacks.endpoints[name] = Endpoint(endpoint.read, lambda *_: True), tools
        return (await callbacks.receive(name, headers or {}, data)).status

    async def _session_of(self, key: str) -> str | None:
        op = self._folded(Operations()).get(key)
        return op.session if op else None

    def inbox(self) -> list["InboxItem"]:
        """What waits for a human, oldest first, as `remit inbox` would list it."""
        from remit.projections.queries.views import InboxItem

        operations, rows = self._folded(Operations()), self._folded(Inbox())
        items = [
            InboxItem(it.kind, key, it.session, it.since_ms, it.cause, operations.get(key), it.stop)
            for key, it in rows.items()
            if isinstance(it, Waiting)
        ]
        return sorted(items, key=lambda item: item.since_ms)

    def view(self, view: View[S]) -> dict[str, S]:
        """Each session's state so far. Raises unless the fold gives the same result every time."""
        log = {number: [list(records)] for number, records in enumerate(self._log.events)}
        checks.require_deterministic(view, self._vault, lambda number: log[number], list(log))
        return checks.states(view, self._vault, log.values())

    def events(self, session: str, type: str | None = None) -> list[Any]:
        """A session's events in order: all, or those of one type, such as `Executed`."""
        records = (record for record in self._records() if record.key == session.encode())
        events = (each for record in records for each in events_of(decode(record.value, Decision)))
        return [event for event in events if type in (None, event.__class__.__name__)]

    def open(self, payload: Payload | None) -> Any:
        """The value of an event's arguments, result or reason."""
        return self._vault.open(payload)

    def _records(self) -> list[Record]:
        return self._log.read_events()

    def _folded(self, view: Projection[Any]) -> dict[str, Any]:
        rows: dict[str, Any] = {}
        for step in steps_of(self._records(), view.wants)[0]:
            view.fold(rows, step)
        return rows

    def _now_ms(self) -> int:
        return wall_clock() + self._ahead_ms

    @asynccontextmanager
    async def running(self) -> AsyncIterator["Runtime"]:
        await self._apply(self._app)
        await self._start_worker()
        ticking = asyncio.create_task(self._tick())
        try:
            yield self
        finally:
            ticking.cancel()
            await self._kill_worker()
            await asyncio.wait([ticking])

    async def _apply(self, app: App, accept_losses: Sequence[str] = ()) -> None:
        await self.client.human("admin").apply(app, accept_losses=accept_losses)

    async def _start_worker(self) -> None:
        key = await self.client.identity.key("system", "worker")
        self._worker = Worker(self._app, key, self._log, self._vault, self._now_ms)
        self._worker.forecaster = Forecaster(self._history)
        self._worker.task_orders.handlers = Handlers(self.client)
        self._log.workers.append(self._worker.receive)
        self._log.lacks_worker = lambda version: not self._worker.runs(version)
        self._worker.own(frozenset(range(self._log.partitions)))

    def _history(self) -> "Trust":
        from remit.insight.history.feeds import MemoryFeed
        from remit.insight.trust import Trust

        weakref.finalize(self, shutil.rmtree, folder := Path(tempfile.mkdtemp()), True)
        return Trust(self._settings, fresh_s=None, feed=MemoryFeed(self._log), folder=folder)

    async def _kill_worker(self) -> None:
        self._log.workers.clear()
        for task in (tasks := list(self._worker.tasks)):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(0.01)
            self._log.run()


def runtime(app: App, *, now: datetime | None = None) -> AbstractAsyncContextManager[Runtime]:
    """The clock starts at `now`, and runs on by itself between calls of `advance`."""
    return Runtime(app, now).running()
