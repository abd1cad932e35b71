"""Writes that finish later: the receiver accepts one, and then confirms or bounces it."""

from typing import ClassVar, Literal

from remit.schemas.envelopes import Payload
from remit.schemas.model import Event, Intent, Model, Name, schema

Source = Literal["callback", "poll", "human"]


@schema(930, since=2)
class ReportSettlement(Intent, frozen=True):
    """A worker has the receiver's word on a write, which must be a call of one of `tools`.

    `value` is the reason for a bounce, or a result that replaces the tool's.
    """

    outlives_expiry: ClassVar[bool] = True

    key: Name
    outcome: Literal["confirmed", "bounced"]
    source: Literal["callback", "poll"]
    tools: tuple[Name, ...]
    value: Payload | None = None


@schema(931, since=2)
class Settle(Intent, frozen=True):
    """An operator says how an accepted write ended. `value` is as in a `ReportSettlement`.

    To bounce one that has been confirmed, they must say that they know it has.
    """

    key: Name
    outcome: Literal["confirmed", "bounced"]
    value: Payload | None = None
    after_success: bool = False


@schema(932, since=2)
class PollBrief(Model, frozen=True):
    """What a poll needs beyond the call: the result that the tool gave."""

    result: Payload | None


@schema(933, since=2)
class Accepted(Event, frozen=True, kw_only=True):
    """The receiver has the write, and has yet to finish it. It is never sent again."""

    key: str
    attempt: int
    result: Payload | None
    notes: Payload | None
    evidence: Literal["report", "probe", "human", "callback"]
    expires_ms: int
    due_ms: int


@schema(934, since=2)
class PollOrdered(Event, frozen=True):
    """A worker is asked whether the receiver has finished the write."""

    key: str
    due_ms: int


@schema(935, since=2)
class BecameOverdue(Event, frozen=True):
    """The receiver has said nothing by the deadline, so a human is asked."""

    key: str
    due_ms: int


@schema(936, since=2)
class Confirmed(Event, frozen=True):
    """The receiver has finished the write. `Executed` follows, once the attempt is over."""

    key: str
    source: Source
    by: str
    result: Payload | None


@schema(937, since=2)
class Bounced(Event, frozen=True, kw_only=True):
    """The receiver took the write, and then gave it back. `Failed` follows, for older readers."""

    key: str
    tool: str
    source: Source
    by: str
    reason: Payload
    after_success: bool


@schema(938, since=2)
class BounceDismissed(Event, frozen=True):
    """A human has dealt with a bounce that came after success."""

    key: str
    by: str
    note: Payload | None


@schema(939, since=2)
class Restated(Event, frozen=True):
    """Follows a `Skipped`, with a status for which that event has no word."""

    key: str
    status: Literal["waiting", "accepted", "bounced"]
