"""The conversation between an operation's session and the session of a limit."""

from typing import Annotated, ClassVar

from remit.schemas.model import Count, Event, Intent, Model, Since, schema


class LimitShare(Model, frozen=True):
    """A share of one limit, in one period. With `window_ms`, it is given back after that long."""

    stored_as: ClassVar[str] = "Hold"

    limit: str
    session: str
    period: str
    amount: Count
    maximum: Count
    window_ms: Annotated[Count, Since(2)] = 0
    currency: Annotated[str, Since(2)] = ""


@schema(300)
class Reserve(Intent, frozen=True):
    """To the limit: set this share aside."""

    key: str
    generation: int
    reply_to: str
    hold: LimitShare


@schema(301)
class Release(Intent, frozen=True):
    """To the limit: the effect certainly did not happen."""

    key: str
    generation: int
    reply_to: str


@schema(302)
class AnswerReserve(Intent, frozen=True):
    """To the operation: whether there was room."""

    key: str
    generation: int
    session: str
    granted: bool


@schema(303)
class AnswerRelease(Intent, frozen=True):
    """To the operation: the release is recorded."""

    key: str
    generation: int
    session: str


@schema(304)
class ReservationRequested(Event, frozen=True):
    """The operation waits for these holds."""

    key: str
    generation: int
    holds: tuple[LimitShare, ...]
    due_ms: int


@schema(305)
class ReservationConfirmed(Event, frozen=True):
    """The limit in `session` has set the operation's share aside."""

    key: str
    session: str


@schema(306)
class ReleaseRequested(Event, frozen=True):
    """The operation gives up its holds, and waits for these limits to say so."""

    key: str
    generation: int
    sessions: tuple[str, ...]
    due_ms: int


@schema(307)
class ReleaseConfirmed(Event, frozen=True):
    """The limit in `session` has recorded the release."""

    key: str
    generation: int
    session: str


@schema(308)
class LimitReserved(Event, frozen=True):
    """In the limit's session: the answer to a reservation, and the period's total after it."""

    key: str
    generation: int
    hold: LimitShare
    granted: bool
    used: int


@schema(309)
class LimitReleased(Event, frozen=True):
    """In the limit's session: a reservation is void, even if it has yet to arrive."""

    key: str
    generation: int
    period: str
    amount: int
