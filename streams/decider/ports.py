"""What an owner needs of the world. Kafka gives it in production, and the simulator in tests."""

from collections.abc import AsyncGenerator, Container
from typing import Protocol

from remit.kernel.partition.ledger import BrokenLedger, Position
from remit.kernel.partition.lookups import Lookups
from remit.kernel.partition.ports import Store
from remit.policy.control.state import Control
from remit.schemas.envelopes import Record

Batches = AsyncGenerator[list[Record], None]


class Shortened(BrokenLedger):
    """The log ends before a decision that was committed, or so one broker says."""


class CommittedStore(Store, Protocol):
    """Rows that outlive an owner, as they stood at its last commit."""

    log_offset: int  # of the first record that the rows do not include

    @property
    def position(self) -> Position: ...

    @property
    def next_due_ms(self) -> int:
        """Never later than the earliest timer."""

    def committed(self, position: Position, log_offset: int, size: int) -> None:
        """All that was written is committed before `log_offset`, and took `size` bytes there."""

    def shed(self) -> None:
        """Keep no row in memory."""


class PartitionLog(Protocol):
    """One partition, from the moment that its last owner was fenced. Any error ends its use.

    Errors of the network or of Kafka are raised as `OSError`.
    """

    store: CommittedStore
    pardoned: Container[bytes]
    end: int  # of the events partition, with aborted records, just after the fence
    commands_end: int  # just after the last command that was on the topic then

    def read(self, start: int, stop: int, *, committed: bool) -> Batches:
        """Decisions, in batches. An empty batch now and then lets the caller give up."""

    def commands(self, start: int) -> Batches:
        """The commands topic, for ever."""

    async def append(self, records: list[Record]) -> int:
        """Add to the open transaction, or to a new one. Return where the last record landed."""

    async def commit(self) -> None: ...

    async def find_end(self) -> int:
        """Like `end`, but as it is now."""

    def rest(self) -> None:
        """The store holds only what is committed, so a snapshot may be taken now."""


class Rules(Lookups, Protocol):
    async def fresh(self) -> Control:
        """The rules in force. A decider that cannot confirm them raises, and decides nothing."""

    async def newest(self) -> Control:
        """The rules, read to the end of their topic as it is now."""

    @property
    def last(self) -> Control: ...


class Relay(Protocol):
    """The topics, for whoever has no direct route. A record that is lost is resent by a timer."""

    def command(self, record: Record) -> None: ...

    def order(self, record: Record) -> None: ...
