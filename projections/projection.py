"""What every view is: a pure fold from decisions to keyed rows. No Kafka, Faust or Redis here.

A row belongs to one session, and so to one partition. That is why neither batching nor the order
in which partitions are read can change the result.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from remit.schemas.codec import decode, is_known, unpack
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import RefusalError
from remit.schemas.model import Event

R = TypeVar("R")

END = "\x00"  # ends each part of an index entry; no name holds a control character


class Step(NamedTuple):
    """A decision, with those of Remit's own events that some view wants."""

    offset: int
    decision: Decision
    events: list[Any]


class Projection(ABC, Generic[R]):
    name: str
    version: int
    wants: frozenset[str]  # event types to decode

    @abstractmethod
    def keys(self, steps: Sequence[Step]) -> set[str]:
        """The rows that these steps may read."""

    @abstractmethod
    def fold(self, rows: dict[str, R], step: Step) -> None:
        """Change, add or remove rows."""

    @abstractmethod
    def load(self, stored: bytes) -> R: ...

    @abstractmethod
    def dump(self, row: R) -> bytes: ...

    @abstractmethod
    def entries(self, key: str, row: R) -> Collection[str]:
        """Where the row stands in the view's index. Each is made by `entry`, with the key last."""


def entry(*parts: str) -> str:
    """Entries sort as text, so a page is a range of them."""
    return END.join(parts)


def sortable(number: int) -> str:
    return f"{number:014d}"


def types(kinds: Iterable[type]) -> frozenset[str]:
    return frozenset(f"remit.{kind.__name__}" for kind in kinds)


def steps_of(records: Iterable[Record], wanted: Collection[str]) -> tuple[list[Step], int | None]:
    """The steps up to the first record that is no decision, and that record's offset."""
    steps: list[Step] = []
    for record in records:
        try:
            decision = decode(record.value, Decision)
            events = [unpack(m, Event) for m in decision.events if m.type in wanted and is_known(m)]
        except RefusalError:
            return steps, record.offset
        steps.append(Step(record.offset, decision, events))
    return steps, None
