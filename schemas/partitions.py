"""Sessions that belong to Remit, where every session lives, and the decider's own messages."""

from functools import lru_cache
from typing import Annotated, ClassVar, Literal

from remit.schemas.model import Count, Event, Intent, Name, Since, schema
from remit.schemas.murmur import murmur2

RESERVED = "_"
PARTITION = "_partition/"
REJECTS = "_rejects/"
LIMIT = "_limit/"

Circuit = Literal["call", "facts", "probe"]  # each of a tool's functions has a breaker of its own


@lru_cache(maxsize=8192)
def partition_of(session: str, partitions: int) -> int:
    """Kafka's default murmur2 placement, except that a partition's own sessions name it."""
    if session.startswith((PARTITION, REJECTS)):
        number = session.partition("/")[2]
        return int(number) if number in map(str, range(partitions)) else -1
    return (murmur2(session.encode()) & 0x7FFFFFFF) % partitions


@schema(50)
class Sync(Intent, frozen=True):
    """Ask a partition to answer once it obeys the control record at this offset."""

    control_offset: int


@schema(51)
class Greet(Intent, frozen=True):
    """A worker now serves this partition, so work that waits for one is ordered again."""


@schema(52)
class Offer(Intent, frozen=True):
    """Claims made ahead, so that a proposal and its grant share one decision.

    The ids are `claims` followed by `.0`, `.1` and so on. An offer replaces the one before it
    for the same tool version, and one of none is answered by a `declined` order.
    """

    tool_version: Name
    claims: Name
    count: Count
    until_ms: int


@schema(58)
class ReportBreaker(Intent, frozen=True):
    """The worker that serves this partition says how one of its circuit breakers stands."""

    tool: Name
    circuit: Circuit
    tripped: bool


@schema(53)
class Describe(Intent, frozen=True):
    """Ask which key a session's payloads must be encrypted under."""


@schema(54)
class Wake(Intent, frozen=True):
    """From the decider: the timer of this row is due, or its work should be ordered again."""

    outlives_expiry: ClassVar[bool] = True

    kind: str
    key: str


@schema(55)
class Synced(Event, frozen=True):
    """The partition has read the control record, which is void if there is a `refusal`."""

    control_offset: int
    refusal: str | None
    detail: str | None


@schema(56)
class Described(Event, frozen=True):
    """The answer to `Describe`."""

    key_id: str | None
    has_personal: Annotated[bool, Since(2)] = False  # some tool marks a field personal


@schema(57)
class Snoozed(Event, frozen=True):
    """A timer could not be served, and is put off so that it cannot spin."""

    kind: str
    key: str
    code: str
    due_ms: int


@schema(59)
class BreakerMoved(Event, frozen=True):
    """A breaker tripped or recovered. It is only news: the worker's own memory does the braking."""

    tool: str
    circuit: Circuit
    tripped: bool
