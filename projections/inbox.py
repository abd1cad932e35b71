"""The inbox view: what waits for a human.

An item is small, and names its subject. To add a kind, add it to `Kind`, write a fold that calls
`_open` and one that removes the item, list both in `_FOLDS`, and raise the view's version.
A row's key is its event's `key`; for an event with none, have `Inbox.keys` name the row.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile
from typing import Any, Literal

import msgspec

from remit.kernel.state.rows import undo_key
from remit.projections.projection import Outline, Projection, Step, entry, sortable, types
from remit.schemas import operations as e
from remit.schemas.control import NOTIFY
from remit.schemas.limits import ReservationRequested
from remit.schemas.model import Event
from remit.schemas.past import PastAsked
from remit.schemas.room import RoomAsked
from remit.schemas.sagas import LeftStanding
from remit.schemas.settlements import Accepted, BecameOverdue, Bounced, BounceDismissed
from remit.schemas.stops import Parked, TaskEnded, TaskExtended, TaskStopped
from remit.schemas.tasks import TaskCompleted
from remit.schemas.waits import Deferred

Kind = Literal["pending", "ambiguous", "escalated", "duplicate", "stopped", "overdue", "bounced"]

_MOST_UNDOS = 1000


class Waiting(msgspec.Struct, array_like=True, gc=False, tag=0):
    kind: Kind
    session: str
    since_ms: int
    cause: str | None = None
    stop: TaskStopped | None = None


class Notice(msgspec.Struct, array_like=True, gc=False, tag=1):
    """Marks a notice that is on its way, so that its troubles make no item."""


Row = Waiting | Notice
Rows = dict[str, Row]


def _open(rows: Rows, key: str, kind: Kind, decision: Outline, cause: str | None = None) -> None:
    earlier = rows.get(key)
    if not isinstance(earlier, Notice):
        since_ms = earlier.since_ms if isinstance(earlier, Waiting) else decision.now_ms
        rows[key] = Waiting(kind, decision.session, since_ms, cause)


def _moved_on(rows: Rows, event: Any, _: Outline) -> None:
    if isinstance(rows.get(event.key), Waiting):
        del rows[event.key]


def _ended(rows: Rows, event: Any, _: Outline) -> None:
    rows.pop(event.key, None)


def _is(rows: Rows, key: str, *kinds: Kind) -> bool:
    return isinstance(item := rows.get(key), Waiting) and item.kind in kinds


def _finished(rows: Rows, event: Any, _: Outline) -> None:
    """An incident outlasts its operation, until a human dismisses it."""
    if not _is(rows, event.key, "duplicate", "bounced"):
        rows.pop(event.key, None)


def _accepted(rows: Rows, event: Accepted, decision: Outline) -> None:
    if not _is(rows, event.key, "duplicate", "overdue"):
        _moved_on(rows, event, decision)


def _overdue(rows: Rows, event: BecameOverdue, decision: Outline) -> None:
    if not _is(rows, event.key, "duplicate"):
        _open(rows, event.key, "overdue", decision)


def _bounced(rows: Rows, event: Bounced, decision: Outline) -> None:
    if event.after_success and not _is(rows, event.key, "duplicate"):
        _open(rows, event.key, "bounced", decision)


def _no_longer_pending(rows: Rows, event: Any, _: Outline) -> None:
    if _is(rows, event.key, "pending"):
        del rows[event.key]


def _proposed(rows: Rows, event: e.Proposed, _: Outline) -> None:
    if event.tool == NOTIFY:
        rows[event.key] = Notice()


def _escalated(rows: Rows, event: e.Escalated, decision: Outline) -> None:
    kind: Kind = "ambiguous" if event.cause == "ambiguous" else "escalated"
    if not (event.cause == "no_undo" and _is(rows, event.key, "duplicate")):
        _open(rows, event.key, kind, decision, event.cause)


def _undo_requested(rows: Rows, event: e.UndoRequested, _: Outline) -> None:
    rows.pop(event.key, None)  # an undo is a human's answer to a duplicate
    for key in _earlier_undos(event):
        rows.pop(key, None)


def _earlier_undos(event: e.UndoRequested) -> Iterator[str]:
    """Failed undos of the same operation. They leave the inbox once a new undo begins."""
    keys = (undo_key(event.key, tries) for tries in range(_MOST_UNDOS))
    return takewhile(event.undo_key.__ne__, keys)


def _stopped(rows: Rows, event: TaskStopped, decision: Outline) -> None:
    rows[event.stop] = Waiting("stopped", decision.session, decision.now_ms, event.cause, event)


def _stop_answered(rows: Rows, event: Any, _: Outline) -> None:
    rows.pop(event.stop, None)


_STOP_ANSWERS = (TaskExtended, TaskEnded, TaskCompleted)
_ABOUT_STOPS = frozenset({TaskStopped, *_STOP_ANSWERS})
_FOLDS: dict[type[Event], Callable[[Rows, Any, Outline], None]] = {
    e.Proposed: _proposed,
    e.Held: lambda rows, event, at: _open(rows, event.key, "pending", at),
    e.BecameAmbiguous: lambda rows, event, at: _open(rows, event.key, "ambiguous", at),
    e.DuplicateDetected: lambda rows, event, at: _open(rows, event.key, "duplicate", at),
    e.DuplicateDismissed: _ended,
    Accepted: _accepted,
    BecameOverdue: _overdue,
    Bounced: _bounced,
    BounceDismissed: _ended,
    LeftStanding: _ended,
    **dict.fromkeys([e.Executed, e.Failed], _finished),
    e.Escalated: _escalated,
    e.UndoRequested: _undo_requested,
    TaskStopped: _stopped,
    **dict.fromkeys(_STOP_ANSWERS, _stop_answered),
    **dict.fromkeys(
        [e.FactsOrdered, ReservationRequested, RoomAsked, Parked, PastAsked], _no_longer_pending
    ),
    **dict.fromkeys(
        [e.FactsFetched, Deferred, e.Authorised, e.AttemptGranted, e.AttemptFailed], _moved_on
    ),
    **dict.fromkeys([e.Denied, e.Rejected, e.Expired, e.Withdrawn], _ended),
}


class Inbox(Projection[Row]):
    name, version, wants = "inbox", 1, types(_FOLDS)
    load = staticmethod(msgspec.msgpack.Decoder(Row).decode)  # type: ignore[assignment]

    def keys(self, steps: Sequence[Step]) -> set[str]:
        events = [event for step in steps for event in step.events if type(event) in _FOLDS]
        new = {event.key for event in events if type(event) is e.Proposed}
        undos = (_earlier_undos(event) for event in events if type(event) is e.UndoRequested)
        subjects = (event.stop if type(event) in _ABOUT_STOPS else event.key for event in events)
        return set(filter(None, subjects)).union(*undos) - new

    def fold(self, rows: Rows, step: Step) -> None:
        for event in step.events:
            if fold := _FOLDS.get(type(event)):
                fold(rows, event, step.decision)

    def entries(self, key: str, row: Row) -> tuple[str, ...]:
        if not isinstance(row, Waiting):
            return ()
        by_age = entry(row.kind, sortable(row.since_ms), key)
        return (by_age, entry("key", key)) if row.stop else (by_age,)
