"""A session's state: small frozen rows, looked up by kind and key.

No command reads more than a few rows, so it costs the same however long the session is.
"""

from collections.abc import Callable, Iterable
from typing import Any, ClassVar, NamedTuple, TypeVar

import msgspec

from remit.schemas.envelopes import Payload

KINDS: dict[str, type["Row"]] = {}


class Row(msgspec.Struct, frozen=True, kw_only=True, gc=False, omit_defaults=True):
    """A row with `due_ms` is woken at that time. That is all there is to timers."""

    key: str = ""
    due_ms: int | None = None

    kind: ClassVar[str]  # `Snoozed` events store it, so a renamed row with a timer keeps the old

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.kind = vars(cls).get("kind", cls.__name__)
        KINDS[cls.kind] = cls

    @property
    def is_leased(self) -> bool:
        """Whether a worker has a lease on it, and has yet to report."""
        return False

    @property
    def awaits_worker(self) -> bool:
        """Whether waking it early is useful when a worker arrives or a halt ends."""
        return False


R = TypeVar("R", bound=Row)
Lookup = Callable[[str, str, str], Row | None]  # session, kind, key
Timers = Callable[[str], Iterable[tuple[str, str]]]  # a session's rows that have one: kind, key
Changes = dict[tuple[str, str], Row | None]  # None removes the row


class Chain(Row, frozen=True, kw_only=True):
    """The session's last decision."""

    sequence: int = 0
    hash: bytes = bytes(32)
    at_ms: int = 0


class Seen(Row, frozen=True, kw_only=True):
    """A command that has been answered, until it expires."""

    sequence: int
    refusal: str | None = None
    forget_ms: int


class Head(Row, frozen=True, kw_only=True):
    """What policy knows of the session as a whole."""

    owner: str = ""
    key_id: str | None = None
    notes: Payload | None = None
    operations: int = 0
    in_flight: int = 0
    spent: int = 0
    untrusted: bool = False
    is_closed: bool = False
    has_expired: bool = False  # its retention period has ended
    unread_notes: tuple[Payload, ...] = ()  # changes that wait for the blob store, oldest first


class Repeats(Row, frozen=True, kw_only=True):
    """How often one tool was proposed with the same arguments."""

    count: int


class Stamp(NamedTuple):
    """What a fold may know of the decision that its event is in."""

    now_ms: int = 0
    source_ms: int = 0  # when the command was sent, by its sender's clock
    grant: str = ""  # the id of the key that signed the command
    control_offset: int = -1


_NEW_CHAIN, _NEW_HEAD, _NO_STAMP = Chain(), Head(), Stamp()


class Session:
    """Stored rows, under the changes made since. Dropping it drops the changes."""

    __slots__ = ("_stored", "_timers", "changes", "name", "stamp")

    def __init__(
        self, name: str, stored: Lookup = lambda *_: None, timers: Timers = lambda _: ()
    ) -> None:
        self.name = name
        self.changes: Changes = {}
        self.stamp = _NO_STAMP
        self._stored, self._timers = stored, timers

    def fork(self) -> "Session":
        stored = (lambda _, kind, key: self.row(kind, key)) if self.changes else self._stored
        fork = Session(self.name, stored, self._timers)
        fork.stamp = self.stamp
        return fork

    def row(self, kind: str, key: str) -> Row | None:
        if (kind, key) in self.changes:
            return self.changes[kind, key]
        return self._stored(self.name, kind, key)

    def find(self, kind: type[R], key: str = "") -> R | None:
        return self.row(kind.kind, key)  # type: ignore[return-value]

    def get(self, kind: type[R], key: str = "") -> R:
        row = self.find(kind, key)
        assert row is not None, f"{self.name} has no {kind.kind} {key}"
        return row

    def put(self, row: Row) -> None:
        self.changes[row.kind, row.key] = row

    def update(self, row: R, /, **fields: Any) -> R:
        row = msgspec.structs.replace(row, **fields)
        self.changes[row.kind, row.key] = row
        return row

    def drop(self, row: Row) -> None:
        self.changes[row.kind, row.key] = None

    def timers(self) -> Iterable[tuple[str, str]]:
        """The kind and key of a few stored rows that have a timer, if any has."""
        return self._timers(self.name)

    @property
    def head(self) -> Head:
        return self.find(Head) or _NEW_HEAD

    @property
    def chain(self) -> Chain:
        return self.find(Chain) or _NEW_CHAIN
