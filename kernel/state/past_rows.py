"""The rows of a past: in an operation's session, and in the session of one value."""

from decimal import Decimal
from typing import NamedTuple

from remit.kernel.state.session import Row
from remit.schemas.past import Figures, Stake


class Consultation(Row, frozen=True, kw_only=True):
    """What an operation last told its pasts. Its timer runs until they have all answered."""

    round: int = 0
    stakes: tuple[Stake, ...] = ()
    awaiting: tuple[str, ...] = ()  # sessions
    tries: int = 0
    must_wait: bool = False

    # What waits for the answers: a judgement, or this worker's request for a lease.
    is_for_judgement: bool = False
    lease_id: str = ""
    worker: str = ""

    readings: tuple[tuple[Stake, Figures], ...] = ()  # what policy was last given


class Owed(Row, frozen=True, kw_only=True):
    """An operation that has yet to enter a past that was declared after it was sent."""


class Mark(Row, frozen=True, kw_only=True):
    """In a past's session: an operation's latest stake. It stays, to outrank earlier rounds."""

    round: int
    stake: Stake


class Slot(NamedTuple):
    """Calls that happened from `from_ms` to `at_ms`, which differ only if slots were merged."""

    at_ms: int
    from_ms: int
    calls: int
    amount: Decimal


class Book(Row, frozen=True, kw_only=True):
    """In a past's session: all that a reading needs."""

    open: tuple[tuple[str, Stake], ...] = ()  # in flight or reserved, by key, in order of arrival
    slots: tuple[Slot, ...] = ()  # oldest first
