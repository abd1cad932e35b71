"""Following the events topic: typed events, committed only, in each session's order."""

from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, Self

from typing_extensions import TypeVar

from remit.apps.app import App
from remit.apps.events import AppEvents
from remit.apps.versions import NewerVersion
from remit.kernel.memory import MemoryLog
from remit.kernel.partition.ports import Bus
from remit.schemas.catalogue import BY_ID
from remit.schemas.codec import is_known, unpack
from remit.schemas.envelopes import Decision, Message, Payload, Record
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json, digest
from remit.schemas.model import Event, checked_name
from remit.schemas.partitions import partition_of
from remit.storage.vault import Vault
from remit.streams.attestation_check import UNATTESTED, AttestationCheck
from remit.streams.pardons import PardonedHashes
from remit.streams.settings import Settings
from remit.streams.subscriptions import frugal
from remit.streams.subscriptions.chain_check import Continuity, broken
from remit.streams.subscriptions.cursors import Place, cursor_at, places_in
from remit.streams.subscriptions.feeds import Feed, Start, kafka_feed, memory_feed

E = TypeVar("E", covariant=True, default=object)

OWN_TYPES = {each.type: each.model for each in BY_ID.values() if issubclass(each.model, Event)}


@dataclass(frozen=True, slots=True)
class Received(Generic[E]):
    """One event. `id` is the same each time that it is delivered, and no other event has it."""

    event: E
    type: str
    id: str
    decision: Decision = field(repr=False)
    _vault: Vault = field(repr=False, compare=False)

    @property
    def session(self) -> str:
        return self.decision.session

    @property
    def sequence(self) -> int:
        """Its decision's number in the session."""
        return self.decision.sequence

    async def open(self, payload: Payload | None) -> Json:
        """A payload's JSON value. Once erased, it is the refusal `payload_erased`."""
        return await self._vault.aopen(payload)


def types_of(app: App | None) -> dict[str, type]:
    """Every event that can be read, by the name that it is stored under."""
    own = app.events().types if app else {}
    return {**OWN_TYPES, **{name: stored.kind for name, stored in own.items()}}


class Subscription(Generic[E]):
    """Iterate over it. Enter it first, to fix "now" at that moment and to close it promptly."""

    def __init__(
        self,
        bus: Bus,
        settings: Settings,
        vault: Vault,
        *,
        group: str | None,
        types: Sequence[type[E]] | None,
        since: str | datetime,
        session: str | None,
        app: App | None,
    ) -> None:
        if group is not None and session is not None:
            raise RemitError("A group shares out every session. For one session, leave it out.")
        self._bus, self._settings, self._vault = bus, settings, vault
        self._group = None if group is None else checked_name(group, "group")
        self._app_events = app.events() if app else AppEvents("", ())
        self._wanted = _names(types, types_of(app))
        self._key = None if session is None else checked_name(session, "session").encode()
        numbers = range(bus.partitions) if session is None else _home_of(session, bus.partitions)
        self._places: dict[int, Place] = {}
        self._start = self._start_at(since, numbers)
        pardoned = () if isinstance(bus, MemoryLog) else PardonedHashes(settings)
        self._continuity = Continuity(
            settings.keyring() if settings.root_secret else None, pardoned
        )
        self._attestations = None if isinstance(bus, MemoryLog) else AttestationCheck.of(settings)
        self._stack = AsyncExitStack()
        self._feed: Feed | None = None

    @property
    def cursor(self) -> str:
        """Given back as `since`, it resumes just after the last event that was delivered."""
        if self._group or not self._places:
            raise RemitError("Only a subscription with no group has a cursor, once it has begun.")
        return cursor_at(self._places)

    def be_frugal(self) -> None:
        """For a server that holds many, each with no group: read nothing ahead, and keep little."""
        self._start = self._start._replace(is_frugal=self._group is None)
        self._continuity.sessions_kept = frugal.SESSIONS_KEPT

    async def __aenter__(self) -> Self:
        if self._feed:
            raise RemitError("A subscription is read once. Subscribe again, from its cursor.")
        bus, group, start = self._bus, self._group, self._start
        self._feed = await self._stack.enter_async_context(
            memory_feed(bus, group, start)
            if isinstance(bus, MemoryLog)
            else kafka_feed(self._settings, group, start, self._continuity.forget)
        )
        self._places = {at: Place(each) for at, each in self._feed.offsets.items()} | self._places
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def __aiter__(self) -> AsyncIterator[Received[E]]:
        async with AsyncExitStack() as stack:
            if self._feed is None:
                await stack.enter_async_context(self)
            async for received in self.with_pauses():
                if received:
                    yield received

    async def with_pauses(self) -> AsyncGenerator[Received[E] | None]:
        """Also None between decisions and while idle, so that a server can see to other things."""
        assert self._feed
        async for record in self._feed.records:
            if record:
                async for received in self._events_in(record):
                    yield received
                self._places[record.partition] = Place(record.offset + 1)
            yield None

    async def _events_in(self, record: Record) -> AsyncIterator[Received[E]]:
        if self._key not in (None, record.key):
            self._continuity.skip(record)
            return
        if self._attestations and not await self._attestations.waited_for(record):
            raise broken(record, UNATTESTED)
        decision, at = self._continuity.checked(record), self._places[record.partition]
        if not self._group and decision.now_ms < (self._start.time_ms or 0):
            return
        first = at.events if at.offset == record.offset else 0
        for number, message in enumerate(decision.events[first:], first):
            if message.type in self._wanted and (event := await self._read(message)) is not None:
                self._places[record.partition] = Place(record.offset, number + 1)
                identity = _event_id(decision, number)
                yield Received(event, message.type, identity, decision, self._vault)

    async def _read(self, message: Message) -> Any:
        if message.type not in OWN_TYPES:
            return await self._vault.waiting(self._app_events.read, message, self._vault.open)
        if not is_known(message):
            raise NewerVersion(message.type, message.version)
        return unpack(message, Event)

    def _start_at(self, since: str | datetime, numbers: Sequence[int]) -> Start:
        if isinstance(since, datetime):
            return Start(numbers, time_ms=int(since.timestamp() * 1000))
        if since == "now":
            return Start(numbers)
        is_new = since == "start"
        self._places = dict.fromkeys(numbers, Place(0)) if is_new else places_in(since, numbers)
        return Start(numbers, {number: at.offset for number, at in self._places.items()})


def _event_id(decision: Decision, number: int) -> str:
    """Not from the partition or index, which change when a namespace gets more partitions."""
    parts = decision.namespace, decision.session, str(decision.sequence), str(number)
    return digest("remit.event", *parts)[:16].hex()


def _home_of(session: str, partitions: int) -> list[int]:
    if (number := partition_of(session, partitions)) < 0:
        raise RemitError(f"{session} names no partition of this namespace.")
    return [number]


def _names(types: Sequence[type] | None, known: dict[str, type]) -> frozenset[str]:
    for kind in types or ():
        if kind not in known.values():
            raise RemitError(
                f"{kind!r} is not an event. Take Remit's own from remit.events; "
                "for an app's, also pass app=..."
            )
    return frozenset(name for name, kind in known.items() if types is None or kind in types)
