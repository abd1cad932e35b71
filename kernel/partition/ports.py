"""What the kernel's users need of the world. Each has a real adapter and one in memory."""

import time
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from remit.kernel.state.session import Changes, Row
from remit.schemas.envelopes import Record

Clock = Callable[[], int]  # milliseconds since the epoch


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


class Address(NamedTuple):
    session: str
    kind: str
    key: str


class Store(Protocol):
    """One partition's rows. The two searches are made only between transactions."""

    def get(self, session: str, kind: str, key: str) -> Row | None: ...

    def write(self, session: str, changes: Changes) -> None: ...

    def due(self, now_ms: int, limit: int) -> list[Address]:
        """Rows whose timers are due, the earliest first."""

    def awaiting_worker(self) -> list[Address]: ...


class Publisher(Protocol):
    """The way in: the commands topic."""

    namespace: str
    partitions: int

    async def publish(self, record: Record) -> None:
        """Return once the record is durable."""


class Bus(Publisher, Protocol):
    """The log, as a client sees it."""

    def listen(self, listener: Callable[[Record], None]) -> None:
        """Hand over each decision that is committed from now on."""

    def read_events(self) -> Iterable[Record]:
        """Every decision committed so far, in order for each partition. It blocks."""

    async def read_control(self, start: int) -> list[Record]: ...

    async def publish_control(self, record: Record) -> int:
        """Return the record's offset."""
