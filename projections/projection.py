"""What every view is: a pure fold from decisions to keyed rows. No Kafka, Faust or Redis here.

A row belongs to one session, and so to one partition. That is why neither batching nor the order
in which partitions are read can change the result.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from remit.schemas.catalogue import BY_TYPE, LATEST
from remit.schemas.envelopes import Decision, Message, Record
from remit.schemas.errors import RefusalError, RemitError
from remit.schemas.readers import MALFORMED, Reader, reader
from remit.schemas.retention import HistoryDeleted

R = TypeVar("R")

END = "\x00"  # ends each part of an index entry; no name holds a control character
NO_DECISION = "the record is no decision. Run: remit verify"


class ViewBehind(RemitError):
    """The view cannot answer yet: it is being built, has stopped, or has no projector."""


class Outline(msgspec.Struct, frozen=True, gc=False):
    """The fields of a decision that folds read. Name another here, and it is decoded too."""

    partition: int
    index: int
    session: str
    sequence: int
    actor: str
    now_ms: int
    policy_version: str
    outcome: str
    events: tuple[Message, ...]


class Step(NamedTuple):
    """A decision, with those of Remit's own events that some view wants."""

    offset: int
    decision: Outline
    events: list[Any]


def checkpoint_in(step: Step) -> HistoryDeleted | None:
    """Every step has it, whatever was wanted."""
    return step.events[0] if step.events and type(step.events[0]) is HistoryDeleted else None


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

    def dump(self, row: R) -> bytes:
        return msgspec.msgpack.encode(row)

    def digested(self, stored: bytes) -> bytes | None:
        """What the digest covers of a row, if anything. Never offsets, which a restore moves."""
        return stored

    @abstractmethod
    def entries(self, key: str, row: R) -> Collection[str]:
        """Where the row stands in the view's index. Each is made by `entry`, with the key last."""


def entry(*parts: str) -> str:
    """Entries sort as text, so a page is a range of them."""
    return END.join(parts)


def sortable(number: int) -> str:
    return f"{number:014d}"


def newest_first(time_ms: int) -> str:
    return sortable(10**14 - 1 - time_ms)


def types(kinds: Iterable[type]) -> frozenset[str]:
    return frozenset(f"remit.{kind.__name__}" for kind in kinds)


def steps_of(records: Iterable[Record], wanted: frozenset[str]) -> tuple[list[Step], int | None]:
    """The steps up to the first record that is no decision, and that record's offset."""
    steps: list[Step] = []
    outline_of, readers = _outline_reader(), _readers(wanted)
    for record in records:
        try:
            decision = outline_of(record.value)
            events = []
            for message in decision.events:
                if read := readers.get((message.type, message.version)):
                    events.append(read(message.body))
        except (*MALFORMED, RefusalError):
            return steps, record.offset
        steps.append(Step(record.offset, decision, events))
    return steps, None


@cache
def _outline_reader() -> Reader:
    return reader(LATEST[Decision], Outline)


@cache
def _readers(wanted: frozenset[str]) -> dict[tuple[str, int], Reader]:
    wanted |= types([HistoryDeleted])
    return {name: reader(schema) for name, schema in BY_TYPE.items() if schema.type in wanted}
