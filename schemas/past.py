"""What policy may know of earlier operations, and the conversation with the session that knows."""

from typing import Literal

from remit.schemas.model import Change, Count, Event, Intent, Model, Name, schema

PAST = "_past/"

Standing = Literal["absent", "in_flight", "happened"]


class PastSpec(Model, frozen=True, kw_only=True):
    """The calls of the tools `of`, whose fields `by` equal the reading call's `matching`."""

    name: Name
    of: tuple[Name, ...]
    by: tuple[str, ...] = ()
    matching: tuple[str, ...] = ()
    sum: str | None = None
    within_ms: Count | None = None


class Stake(Model, frozen=True, kw_only=True):
    """All that one operation has to do with one value's past. Each replaces the one before."""

    session: str
    reads: bool = False  # its policy reads this past
    enters: bool = False  # it is one of the calls that this past is of
    amount: str = "0"  # an exact decimal
    standing: Standing = "absent"
    happened_ms: int = 0
    reserved_until_ms: int = 0  # an attempt that rests on the reading can land until then
    name: str = ""  # under which policy is to see the answer, if it waits for one
    within_ms: int | None = None


class Figures(Model, frozen=True, kw_only=True):
    """The other calls in one value's past. `count` and `sum` include those in flight."""

    count: int = 0
    sum: str = "0"
    in_flight: int = 0
    last_ms: int | None = None


@schema(970, since=2)
class Consult(Intent, frozen=True):
    """To a past: record this stake, and say what else there is. A later round outranks it."""

    key: str
    round: int
    reply_to: str
    stake: Stake
    is_unsent: bool


@schema(971, since=2)
class AnswerConsult(Intent, frozen=True):
    """To the operation: what the past holds, and whether an attempt must wait its turn."""

    key: str
    round: int
    session: str
    figures: Figures
    must_wait: bool


@schema(972, since=2)
class Backfill(Intent, frozen=True):
    """An operator has an earlier operation enter the pasts that were declared since."""

    key: Name
    happened_ms: int


@schema(973, since=2)
class PastAsked(Event, frozen=True):
    """The operation is judged once these pasts have answered."""

    key: str
    round: int
    stakes: tuple[Stake, ...]
    due_ms: int


@schema(974, since=2)
class PastTold(Event, frozen=True):
    """The operation tells its pasts how it stands. With a `lease_id`, an attempt waits on them."""

    key: str
    round: int
    stakes: tuple[Stake, ...]
    due_ms: int
    lease_id: str = ""
    worker: str = ""


@schema(975, since=2)
class PastAnswered(Event, frozen=True):
    """The past in `session` has recorded the stake. Policy sees any `figures`."""

    key: str
    session: str
    figures: Figures | None
    must_wait: bool


@schema(976, since=2)
class PastRecorded(Event, frozen=True):
    """In a past's session: how one operation now stands."""

    key: str
    round: int
    stake: Stake


@schema(977, since=2)
class PastOwed(Event, frozen=True):
    """It was sent before a past was declared, and enters that at `due_ms`, or now if none."""

    key: str
    due_ms: int | None


@schema(978, since=2)
class Backfilled(Change, frozen=True):
    """Every call since that time has entered the past whose sessions begin with `prefix`."""

    prefix: str
    since_ms: int
