"""A caller's way to each partition: straight to its owner if there is a route, or else by Kafka.

When a route is lost, its unanswered commands are sent again by the next, which also starts from
the last decision that was heard. So a command or a decision may come twice, but none is missed.
"""

import asyncio
import itertools
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from remit.schemas.envelopes import Record
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import sha256
from remit.schemas.keys import Key, Purpose
from remit.schemas.partitions import partition_of
from remit.streams.direct import frames as f
from remit.streams.direct.lines import Lines
from remit.streams.direct.sockets import Channel

Listener = Callable[[Record], None]
Decider = Channel[f.FromDecider]


class Fallback(Protocol):
    """The topics."""

    async def publish(self, record: Record) -> None: ...

    def follow(self, partition: int, since: int | None) -> None:
        """Give the router each committed decision from this offset on. None stops that."""


@dataclass(slots=True)
class _Route:
    owner: Decider | None = None
    token: int = 0
    is_attached: bool = False  # until then, what the owner sends is for an earlier attachment
    since: int | None = None  # the offset of the first decision that has not been heard
    watched: Counter[bytes] = field(default_factory=Counter)
    awaited: Counter[tuple[bytes, bytes]] = field(default_factory=Counter)
    unanswered: dict[bytes, list[asyncio.Future[bool]]] = field(default_factory=dict)
    is_direct: asyncio.Event = field(default_factory=asyncio.Event)


@dataclass(slots=True)
class _Connection:
    challenge: bytes
    lines: Lines
    serving: set[int] = field(default_factory=set)


class Router:
    """With no `fallback`, the first decider that it meets names the namespace."""

    def __init__(self, namespace: str, partitions: int, fallback: Fallback | None) -> None:
        self.namespace, self.partitions, self._fallback = namespace, partitions, fallback
        self.keys: dict[str, Key] = {}
        self.addresses: list[str] = []  # of the deciders, as one of them last said
        self.wants_dialling = asyncio.Event()
        self.on_order: Listener = lambda _: None
        self.introduction: Callable[[], list[f.Frame]] = list  # for each new connection
        self._routes: defaultdict[int, _Route] = defaultdict(_Route)
        self._connections: dict[Decider, _Connection] = {}
        self._listeners: list[Listener] = []
        self._tokens = itertools.count(1)

    def is_direct(self, partition: int) -> bool:
        return self._routes[partition].owner is not None

    @property
    def has_every_route(self) -> bool:
        return bool(self.partitions) and all(map(self.is_direct, range(self.partitions)))

    def listen(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def present(self, key: Key) -> None:
        """Hear what this key may, too."""
        if self.keys.get(key.id) != key:
            self.keys[key.id] = key
            for decider, connection in self._connections.items():
                decider.send(f.Prove([self._proof(key, connection.challenge)]))
            if not self._connections:
                self.wants_dialling.set()

    def broadcast(self, frame: f.Frame) -> None:
        for decider in self._connections:
            decider.send(frame)

    @contextmanager
    def watching(self, session: str) -> Iterator[None]:
        number, name = partition_of(session, self.partitions), session.encode()
        route = self._routes[number]
        route.watched[name] += 1
        if route.owner and route.watched[name] == 1:
            route.owner.send(f.Watch(number, name, is_on=True))
        try:
            yield
        finally:
            if _count_down(route.watched, name) and route.owner:
                route.owner.send(f.Watch(number, name, is_on=False))

    @contextmanager
    def awaiting(self, record: Record, digest: bytes) -> Iterator[None]:
        awaited = self._routes[record.partition].awaited
        awaited[record.key, digest] += 1
        try:
            yield
        finally:
            _count_down(awaited, (record.key, digest))

    async def publish(self, record: Record) -> None:
        """Return once the command has been answered, or is safe on the topic."""
        route = self._routes[record.partition]
        while True:
            if route.owner:
                if await self._ask(route.owner, route, record):
                    return None
            elif self._fallback:
                return await self._fallback.publish(record)
            else:
                await route.is_direct.wait()

    async def lines_to_owner(self, partition: int) -> Lines:
        route = self._routes[partition]
        while not route.owner:
            await route.is_direct.wait()
        return self._connections[route.owner].lines

    def hear(self, record: Record) -> None:
        """A decision from the topic."""
        if not (route := self._routes[record.partition]).owner:
            self._deliver(route, record)

    def start_at(self, partition: int, offset: int) -> None:
        self._routes[partition].since = offset

    async def talk(self, decider: Decider, welcomed: Callable[[], None] = lambda: None) -> None:
        """Use a connection until it ends. Raises the refusal if the decider accepts no key."""
        try:
            rest = await self.shake_hands(decider)
            welcomed()
            while True:
                for frame in rest:
                    self._take(decider, frame)
                rest = await decider.receive()
        finally:
            if decider in self._connections:
                self._serving(decider, [])
                self._connections.pop(decider).lines.close()

    async def shake_hands(self, decider: Decider) -> list[f.FromDecider]:
        hello, *_ = await decider.receive()
        if not isinstance(hello, f.Hello):
            raise ConnectionError("it did not greet as a decider does")
        if not self.partitions:
            self.namespace = hello.namespace
        keys, challenge = dict(self.keys), secrets.token_bytes(16)
        proofs = [self._proof(key, hello.challenge) for key in keys.values()]
        decider.send(f.Prove(proofs, challenge))
        answer, *rest = await decider.receive()
        if isinstance(answer, f.Unwelcome):
            raise RefusalError(answer.code, answer.detail)
        if not isinstance(answer, f.Welcome) or not any(
            key.is_among(answer.signature, Purpose.WELCOME, self.namespace, challenge)
            for key in keys.values()
        ):
            raise ConnectionError("it could not prove that it is this namespace's decider")
        self.partitions = self.partitions or hello.partitions
        self._connections[decider] = _Connection(hello.challenge, Lines(decider))
        if later := [key for id, key in self.keys.items() if keys.get(id) != key]:
            decider.send(f.Prove([self._proof(key, hello.challenge) for key in later]))
        for frame in self.introduction():
            decider.send(frame)
        self._serving(decider, answer.serving)
        return rest

    def _proof(self, key: Key, challenge: bytes) -> bytes:
        return key.sign(Purpose.CONNECT, self.namespace, challenge)

    async def _ask(self, owner: Decider, route: _Route, record: Record) -> bool:
        """False if the route was lost before the answer came."""
        digest = sha256(record.value)
        fate: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        (fates := route.unanswered.setdefault(digest, [])).append(fate)
        owner.send(f.Ask(record.partition, record.key, record.value, record.signature))
        try:
            return await fate
        finally:
            fates.remove(fate)
            if not fates:
                del route.unanswered[digest]

    def _take(self, decider: Decider, frame: f.FromDecider) -> None:
        match frame:
            case f.Told() | f.Reached() | f.Attached():
                if (route := self._routes[frame.partition]).owner is decider:
                    self._take_from_owner(route, frame)
            case f.Ordered():
                self.on_order(Record(frame.partition, frame.session, frame.value, frame.signature))
            case f.Part():
                self._connections[decider].lines.take(frame)
            case f.Serving():
                self._serving(decider, frame.partitions)
            case f.Located() if frame.addresses != self.addresses:
                self.addresses = frame.addresses
                self.wants_dialling.set()

    def _take_from_owner(self, route: _Route, frame: f.Told | f.Reached | f.Attached) -> None:
        if isinstance(frame, f.Attached):
            route.is_attached = frame.token == route.token
        elif route.is_attached and isinstance(frame, f.Reached):
            route.since = frame.offset
        elif route.is_attached and isinstance(frame, f.Told):
            _settle(route.unanswered.get(frame.answers, []), is_answered=True)
            record = frame.partition, frame.session, frame.value, frame.signature, frame.offset
            self._deliver(route, Record(*record))

    def _deliver(self, route: _Route, record: Record) -> None:
        route.since = record.offset + 1
        for listener in self._listeners:
            listener(record)

    def _serving(self, decider: Decider, partitions: list[int]) -> None:
        """Of two deciders that say they own a partition, the later is believed."""
        connection = self._connections[decider]
        before, connection.serving = connection.serving, set(partitions)
        for number in sorted(connection.serving - before):
            self._reroute(number, decider)
        for number in sorted(before - connection.serving):
            if self._routes[number].owner is decider:
                others = (it for it, known in self._connections.items() if number in known.serving)
                self._reroute(number, next(others, None))

    def _reroute(self, number: int, owner: Decider | None) -> None:
        route = self._routes[number]
        route.owner, route.token, route.is_attached = owner, next(self._tokens), False
        if owner:
            watched, awaited = list(route.watched), list(route.awaited)
            owner.send(f.Attach(number, route.token, route.since, watched, awaited))
            route.is_direct.set()
        else:
            route.is_direct.clear()
            self.wants_dialling.set()
        if self._fallback:
            self._fallback.follow(number, None if owner else route.since)
        for fates in route.unanswered.values():
            _settle(fates, is_answered=False)


def _settle(fates: list[asyncio.Future[bool]], *, is_answered: bool) -> None:
    for fate in fates:
        if not fate.done():
            fate.set_result(is_answered)


def _count_down(counts: Counter[Any], name: object) -> bool:
    """Whether that was the last."""
    counts[name] -= 1
    return not counts[name] and counts.pop(name) == 0
