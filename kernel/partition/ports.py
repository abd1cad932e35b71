"""What the kernel's users need of the world. Each has a real adapter and one in memory."""

import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, NamedTuple, Protocol

from remit.kernel.state.session import Changes, Row
from remit.schemas.envelopes import Record
from remit.schemas.keys import Key

if TYPE_CHECKING:
    from remit.policy.control.state import Control

Clock = Callable[[], int]  # milliseconds since the epoch


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


class Address(NamedTuple):
    session: str
    kind: str
    key: str


class Store(Protocol):
    """One partition's rows."""

    def get(self, session: str, kind: str, key: str) -> Row | None: ...

    def write(self, session: str, changes: Changes) -> None:
        """Once a session is closed, its rows may be cut down to their `remains` at any time."""

    def due(self, now_ms: int, limit: int) -> list[Address]:
        """Rows whose timers are due, the earliest first."""

    def rows_in(self, session: str) -> list[tuple[str, str]]:
        """The kind and key of each of its rows."""

    def timers_in(self, session: str) -> list[tuple[str, str]]:
        """The kind and key of its first two rows that have a timer."""

    def awaiting_worker(self) -> list[Address]: ...

    def leased(self) -> list[Address]:
        """Operations whose attempt a worker has been told to make."""


class Publisher(Protocol):
    """The way in: the commands topic, or the direct route."""

    namespace: str
    partitions: int

    async def publish(self, record: Record) -> None:
        """Return once the record is durable, or has been answered."""

    def is_direct(self, partition: int) -> bool:
        """Whether its owner is at the other end of a live connection."""


class Bus(Publisher, Protocol):
    """The log, as a client sees it."""

    def listen(self, listener: Callable[[Record], None]) -> None:
        """Hand over each decision from now on that is watched or awaited, and maybe others.

        They come in order, but after a break some may come again.
        """

    def present(self, key: Key) -> None:
        """Commands will be signed with this key, so let its sessions be watched."""

    def watching(self, session: str) -> AbstractContextManager[None]: ...

    def awaiting(self, record: Record, digest: bytes) -> AbstractContextManager[None]: ...

    def read_events(self) -> Iterable[Record]:
        """Every decision so far, committed or not, in order for each partition. It blocks."""

    async def read_control(self, start: int) -> list[Record]: ...

    async def control_snapshot(self) -> "Control":
        """The control topic as a decider folded it up to some offset, or else nothing folded."""

    async def publish_control(self, record: Record) -> int:
        """Return the record's offset."""


class HearsAll:
    """For a `Bus` that hands over every decision, and so need not be told which are wanted."""

    def is_direct(self, partition: int) -> bool:
        return False

    def present(self, key: Key) -> None:
        pass

    async def control_snapshot(self) -> "Control":
        from remit.policy.control.state import Control  # not above: it would load Cedar

        return Control()

    def watching(self, session: str) -> AbstractContextManager[None]:
        return nullcontext()

    def awaiting(self, record: Record, digest: bytes) -> AbstractContextManager[None]:
        return nullcontext()
