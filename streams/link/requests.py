"""Request and reply over the log: send a command, and get the decision that answers it."""

import asyncio
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import NamedTuple, TypeVar

from remit.kernel.partition.ports import Bus, Clock
from remit.schemas.codec import decode_decided, is_known
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import Refusal, RefusalError, RemitError, require
from remit.schemas.hashing import sha256
from remit.schemas.keys import Key
from remit.schemas.model import Event, Intent, checked_name
from remit.schemas.partitions import REJECTS
from remit.schemas.sending import COMMAND_LIFE_MS, command_for, signed
from remit.storage.blobs import BlobStoreUnavailable
from remit.storage.vault import outlasting
from remit.streams.link.fair_queue import Lanes
from remit.streams.link.origin import Origin

E = TypeVar("E", bound=Event)

# A partition answers in order, so all that one sender has published stands before everyone else.
MAX_PUBLISHED = 64  # unanswered commands, for each actor in each session
MAX_QUEUED = 10_000  # with those that wait here for their turn

_REJECTS = REJECTS.encode()
_QUEUE_IS_FULL = f"an actor may have {MAX_QUEUED:,} unanswered commands in a session"


class Unanswered(RemitError):
    """No decision came before the command expired. Sending it again is safe."""


class Decided(NamedTuple):
    decision: Decision
    events: list[Event]
    offset: int

    def find(self, kind: type[E]) -> E | None:
        return next((event for event in self.events if isinstance(event, kind)), None)

    def get(self, kind: type[E]) -> E:
        event = self.find(kind)
        assert event, f"{self.decision.command_type} was answered with no {kind.__name__}"
        return event


Watcher = Callable[[Decided], None]


class Link:
    def __init__(
        self,
        bus: Bus,
        clock: Clock,
        patience_s: float = COMMAND_LIFE_MS / 1000,
        blobs_wait_s: float = 0,
    ) -> None:
        self._blobs_wait_s = blobs_wait_s
        self.bus, self.clock, self._patience_s = bus, clock, patience_s
        self._watchers: dict[bytes, list[Watcher]] = {}
        self._asked: dict[bytes, list[asyncio.Future[Decided]]] = {}
        self._heard: dict[int, int] = {}  # the index of each partition's last decision
        self._lanes = Lanes(MAX_PUBLISHED)
        bus.listen(self._hear)

    @contextmanager
    def watch(self, session: str, watcher: Watcher = lambda _: None) -> Iterator[None]:
        """See each of a session's decisions. Those of unwatched sessions are not even decoded."""
        with self.bus.watching(session), self._hearing(session.encode(), watcher):
            yield

    @contextmanager
    def _hearing(self, key: bytes, watcher: Watcher = lambda _: None) -> Iterator[None]:
        (watchers := self._watchers.setdefault(key, [])).append(watcher)
        try:
            yield
        finally:
            watchers.remove(watcher)
            if not watchers:
                del self._watchers[key]

    async def ask(
        self,
        key: Key,
        session: str,
        intent: Intent,
        *,
        on_behalf_of: str | None = None,
        correlation: str | None = None,
        origin: Origin | None = None,
    ) -> Decided:
        """Return the accepting decision, or raise the refusal.

        While the decider cannot reach the blob store, the command is sent again under new ids.
        """
        ask = partial(self._ask, key, session, intent, on_behalf_of, correlation, origin)
        return await outlasting(self._blobs_wait_s, ask)

    async def _ask(
        self,
        key: Key,
        session: str,
        intent: Intent,
        on_behalf_of: str | None,
        correlation: str | None,
        origin: Origin | None,
    ) -> Decided:
        command = command_for(
            checked_name(session, "session"),
            intent,
            id=secrets.token_hex(8),
            actor=key.actor,
            now_ms=self.clock(),
            life_ms=int(self._patience_s * 1000),
            on_behalf_of=on_behalf_of,
            correlation=correlation,
        )
        command = origin.stamped_on(command) if origin else command
        self.bus.present(key)
        record = signed(command, key, self.bus.namespace, self.bus.partitions)
        answer = await self.exchange(record, key.actor)
        if answer.decision.refusal == Refusal.BLOB_STORE_UNAVAILABLE:
            raise BlobStoreUnavailable(
                "The decider cannot reach the blob store, so it did nothing. Try again later."
            )
        if answer.decision.refusal:
            raise RefusalError(answer.decision.refusal, answer.decision.detail or "")
        return answer

    async def exchange(self, record: Record, actor: str = "") -> Decided:
        """The decision on these very bytes, whatever it is."""
        lane = record.key, actor
        require(self._lanes.length(lane) < MAX_QUEUED, Refusal.TOO_MANY_IN_FLIGHT, _QUEUE_IS_FULL)
        digest = sha256(record.value)
        answer: asyncio.Future[Decided] = asyncio.get_running_loop().create_future()
        (askers := self._asked.setdefault(digest, [])).append(answer)
        try:
            async with asyncio.timeout(self._patience_s), self._lanes.through(lane):
                with self._hearing(record.key), self.bus.awaiting(record, digest):
                    await self.bus.publish(record)
                    return await answer
        except TimeoutError:
            raise Unanswered(
                f"No decider answered in {self._patience_s:g} s. Check that one is running."
            ) from None
        finally:
            askers.remove(answer)
            if not askers:
                del self._asked[digest]

    def _hear(self, record: Record) -> None:
        watchers = self._watchers.get(record.key, ())
        if not (watchers or (self._asked and record.key.startswith(_REJECTS))):
            return
        with suppress(RefusalError):  # not a decision; the decider and `remit verify` will say so
            decision = decode_decided(record.value, Decision)
            if decision.index <= self._heard.get(record.partition, -1):
                return  # again, by another route
            self._heard[record.partition] = decision.index
            events = [decode_decided(it.body, Event) for it in decision.events if is_known(it)]
            decided = Decided(decision, events, record.offset)
            for watcher in tuple(watchers):
                watcher(decided)
            for answer in self._asked.get(decision.command_digest, ()):
                if not answer.done():
                    answer.set_result(decided)
