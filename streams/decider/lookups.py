"""Reading the control topic and the blob store on other threads, so that no turn waits for them."""

import asyncio
import logging
from collections.abc import Callable, Hashable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, TypeVar

from remit.kernel.partition.lookups import NotYet
from remit.kernel.partition.ports import Clock
from remit.policy.control.state import Control
from remit.schemas.envelopes import Payload
from remit.schemas.errors import RemitError
from remit.schemas.payloads import ErasureKey
from remit.storage.vault import Vault

T = TypeVar("T")

_log = logging.getLogger("remit.decider")

KEPT_S = 2.0  # for a key that has been read, or a failure
# From its last use, and for longer than a read may take. A command asks for its blobs one at a
# time, and would never have them all if the first went while it waited for the last.
BLOB_KEPT_S = 3.0
CONFIRM_EVERY_MS = 1_000
FRESH_FOR_MS = 5_000


class ControlTopic(Protocol):
    def refresh(self) -> Control:
        """Read to the end of the topic as it is now. It blocks."""


@dataclass(slots=True)
class _Read:
    began_ms: int
    outcome: asyncio.Future[Any]
    kept_until_s: float = 0


class BackgroundLookups:
    def __init__(
        self, topic: ControlTopic, vault: Vault, clock: Clock, threads: Executor | None = None
    ) -> None:
        self._topic, self._vault, self._clock, self._threads = topic, vault, clock, threads
        self._loop = asyncio.get_running_loop()
        self.last, self._confirmed_ms = Control(), -FRESH_FOR_MS - 1
        self._refreshing: asyncio.Task[Exception | None] | None = None
        self.failure: RemitError | None = None  # such as a wrong root secret, which cannot pass
        self._reads: dict[Hashable, _Read] = {}

    @property
    def is_fresh(self) -> bool:
        return 0 <= self._clock() - self._confirmed_ms < FRESH_FOR_MS

    async def fresh(self) -> Control:
        has_a_secret = self.last.changed_at >= 0  # if not, the next record may refute this one
        return self.last if self.is_fresh and has_a_secret else await self.newest()

    async def newest(self) -> Control:
        if self._refreshing:  # it began too early
            await asyncio.shield(self._refreshing)
        if error := await asyncio.shield(self._refresh()):
            raise error
        return self.last

    def keep_fresh(self) -> None:
        """Call it several times a second."""
        if not 0 <= self._clock() - self._confirmed_ms < CONFIRM_EVERY_MS:
            self._refresh()

    def control(self, asked_ms: int) -> Control:
        if self._confirmed_ms > asked_ms or self._clock() < asked_ms:  # or the clock went back
            return self.last
        raise NotYet(self._refresh())

    def key(self, key_id: str, asked_ms: int, *, afresh: bool) -> ErasureKey:
        return self._read(key_id, partial(self._vault.key, key_id), asked_ms, afresh)

    def blob(self, payload: Payload, asked_ms: int) -> bytes:
        read = partial(self._vault.stored, payload)
        blob = self._read(name := (payload.digest, payload.size), read, asked_ms, afresh=False)
        self._reads[name].kept_until_s = self._loop.time() + BLOB_KEPT_S
        return blob

    def _refresh(self) -> asyncio.Task[Exception | None]:
        self._refreshing = self._refreshing or asyncio.create_task(self._read_control())
        return self._refreshing

    async def _read_control(self) -> Exception | None:
        began_ms = self._clock()
        try:
            self.last = await self._loop.run_in_executor(None, self._topic.refresh)
            self._confirmed_ms = began_ms
        except Exception as error:
            if isinstance(error, RemitError):
                self.failure = error
            _log.warning("Cannot confirm the control topic: %s", error)
            await asyncio.sleep(0.1)  # or those who ask again would spin
            return error
        finally:
            self._refreshing = None
        return None

    def _read(self, name: Hashable, read: Callable[[], T], asked_ms: int, afresh: bool) -> T:
        found = self._reads.get(name)
        if found and found.outcome.done():
            is_recent = found.began_ms > asked_ms or self._clock() < asked_ms
            if is_recent or not (afresh or found.outcome.exception()):
                value: T = found.outcome.result()
                return value
            found = None
        if found is None:
            found = self._reads[name] = _Read(
                self._clock(), self._loop.run_in_executor(self._threads, read)
            )
            found.outcome.add_done_callback(partial(self._keep, name, found))
        raise NotYet(found.outcome)

    def _keep(self, name: Hashable, read: _Read, outcome: asyncio.Future[Any]) -> None:
        if not outcome.cancelled():
            outcome.exception()  # or asyncio would report it, if nobody asks again
        self._loop.call_later(KEPT_S, self._forget, name, read)

    def _forget(self, name: Hashable, read: _Read) -> None:
        if (left_s := read.kept_until_s - self._loop.time()) > 0.001:
            self._loop.call_later(left_s, self._forget, name, read)
        elif self._reads.get(name) is read:
            del self._reads[name]
