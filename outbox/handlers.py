"""Running an app's handlers.

A handler is the agent's code, so it signs with the agent's key, under the agent's grants. The
worker's own key cannot propose anything, and reports only that a handler broke.
"""

import asyncio
import logging
from contextlib import suppress

from remit.apps.agents import TaskFunction
from remit.outbox.threads import own_threads
from remit.outbox.throttle import Throttle
from remit.outbox.verifiers import wrapped_error
from remit.schemas.assignments import HandlerCall, ReportHandlerError
from remit.schemas.errors import Refusal, RefusalError, RemitError
from remit.schemas.keys import Key
from remit.schemas.orders import TaskOrder
from remit.schemas.tasks import StartRun
from remit.storage.blobs import BlobStoreUnavailable
from remit.streams.client.connection import Client
from remit.streams.client.outcomes import Ambiguous
from remit.streams.client.run import started
from remit.streams.client.stopped import Stopped, Waiting

log = logging.getLogger("remit.worker")

CONCURRENCY = 256


class Handlers:
    def __init__(self, client: Client) -> None:
        self._client, self._keys = client, client.settings.keys_of_agents()
        self._throttle = Throttle({"concurrency": CONCURRENCY})
        self._running: set[asyncio.Task[None]] = set()

    def abandon(self) -> None:
        """A worker that is leaving serves no more calls, so its handlers would wait in vain."""
        for task in self._running:
            task.cancel()

    async def serve(
        self, declared: TaskFunction, order: TaskOrder, call: HandlerCall
    ) -> ReportHandlerError | None:
        running = asyncio.create_task(self._run(declared, order, call))
        self._running.add(running)
        try:
            await asyncio.wait([running])
        finally:
            running.cancel()
            self._running.discard(running)
        if running.cancelled():
            return ReportHandlerError(order.agent, order.task, call.round, None)
        error = running.exception()
        if error is None or (isinstance(error, RefusalError) and error.code == Refusal.RUN_FENCED):
            return None
        if isinstance(error, BlobStoreUnavailable):  # its timer calls it again, at no cost
            log.warning("The handler %s waits: %s", declared.name, error)
            return None
        log.warning("The handler %s raised %s", declared.name, type(error).__name__)
        wrapped = await wrapped_error(error, self._client.vault, order.key_id)
        return ReportHandlerError(order.agent, order.task, call.round, wrapped)

    async def _run(self, declared: TaskFunction, order: TaskOrder, call: HandlerCall) -> None:
        link, vault, key = self._client.link, self._client.vault, await self._key(order.agent)
        start = StartRun(order.task, round=call.round)
        turn = self._throttle.turn(order.session)
        async with turn, started(link, vault, key, order.session, start, None) as run:
            try:
                with suppress(Waiting, Stopped, Ambiguous):  # each is in a human's hands
                    async with asyncio.timeout(declared.timeout_ms / 1000):
                        with own_threads(declared.function):
                            await declared.function(run)
            except SystemExit:
                raise RemitError("It called exit().") from None
            await run.suspend()

    async def _key(self, agent: str) -> Key:
        if key := self._keys.get(f"agent:{agent}"):
            return key
        if not self._client.settings.dev:
            raise RemitError(
                f"The worker has no key for {agent}. "
                f"Add the output of `remit key agent:{agent}` to its REMIT_AGENT_KEYS."
            )
        return await self._client.identity.key("agent", agent)
