"""The sessions view: a summary of each session, and where its decisions are in the log."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from remit.projections.projection import Projection, Step, entry, newest_first, types
from remit.schemas import operations as e
from remit.schemas.closing import SessionClosed
from remit.schemas.control import NOTIFY
from remit.schemas.partitions import RESERVED
from remit.schemas.settlements import Accepted, BecameOverdue, Bounced
from remit.schemas.stops import TaskEnded, TaskExtended, TaskStopped
from remit.schemas.tasks import Journalled, RunStarted, SessionOpened, TaskCompleted
from remit.schemas.verdicts import BUILT_IN, VerdictGiven
from remit.schemas.waits import Deferred

Status = Literal["active", "waiting", "completed", "failed", "closed", "system"]

OFFSETS_PER_ROW = 64
_WAITS = frozenset({e.Held, e.BecameAmbiguous, BecameOverdue})
_ENDS = frozenset({e.Executed, e.Failed, e.Denied, e.Rejected, e.Expired, e.Withdrawn})
_GOES_ON = _ENDS | {Deferred, e.Authorised, e.AttemptGranted, e.AttemptFailed, Accepted, Bounced}
_READS = frozenset({e.Executed, Journalled, e.UntrustedErrorSeen})
_STOPS = frozenset({TaskStopped, TaskExtended, TaskEnded, TaskCompleted})


class SessionRecord(msgspec.Struct, array_like=True, gc=False, tag=0):
    """The counts leave notices out."""

    name: str
    partition: int
    opened_ms: int
    updated_ms: int = 0
    sequence: int = 0
    agent: str = ""
    key_id: str | None = None
    task: str = ""  # the latest to start a run
    tasks: int = 0
    completed: int = 0  # or failed, or ended by a human
    operations: int = 0
    executed: int = 0
    denied: int = 0
    refused: int = 0  # commands
    waiting: tuple[str, ...] = ()  # keys of pending and ambiguous operations, and of stops
    notices: tuple[str, ...] = ()  # keys of notices that are still being sent
    offsets: tuple[int, ...] = ()  # of the latest decisions; older ones are in `Offsets` rows
    untrusted: bool = False  # it has read untrusted content
    unverified: int = 0  # tasks that were completed on their agent's word
    is_closed: bool = False
    has_failed: bool = False  # the last task to end was given up by its agent

    @property
    def status(self) -> Status:
        if self.name.startswith(RESERVED):
            return "system"
        if self.waiting:
            return "waiting"
        if self.is_closed:
            return "closed"
        if not 0 < self.tasks <= self.completed:
            return "active"
        return "failed" if self.has_failed else "completed"


class Offsets(msgspec.Struct, array_like=True, gc=False, tag=1):
    offsets: tuple[int, ...]


Row = SessionRecord | Offsets


def offsets_key(session: str, number: int) -> str:
    return entry(session, str(number))


class Sessions(Projection[Row]):
    name, version = "sessions", 3
    wants = types(
        [
            SessionOpened,
            SessionClosed,
            RunStarted,
            e.Proposed,
            VerdictGiven,
            *_STOPS,
            *_WAITS,
            *_GOES_ON,
            *_READS,
        ]
    )
    load = staticmethod(msgspec.msgpack.Decoder(Row).decode)  # type: ignore[assignment]

    def keys(self, steps: Sequence[Step]) -> set[str]:
        return {step.decision.session for step in steps}

    def fold(self, rows: dict[str, Row], step: Step) -> None:
        offset, decision, events = step
        name = decision.session
        session = rows.get(name)
        if not isinstance(session, SessionRecord):
            session = rows[name] = SessionRecord(name, decision.partition, decision.now_ms)
        session.sequence, session.updated_ms = decision.sequence, decision.now_ms
        session.refused += decision.outcome == "refused"
        session.offsets += (offset,)
        if len(session.offsets) == OFFSETS_PER_ROW:
            number = session.sequence // OFFSETS_PER_ROW - 1
            rows[offsets_key(name, number)], session.offsets = Offsets(session.offsets), ()
        for event in events:
            kind = type(event)
            if kind in _READS:
                session.untrusted |= kind is e.UntrustedErrorSeen or event.untrusted
            if kind in _GOES_ON:
                if event.key in session.waiting:
                    session.waiting = _without(session.waiting, event.key)
                if event.key in session.notices:
                    if kind in _ENDS:
                        session.notices = _without(session.notices, event.key)
                elif kind is e.Executed:
                    session.executed += 1
                elif kind is Bounced:
                    session.executed -= event.after_success
                elif kind is e.Denied:
                    session.denied += 1
            elif kind is e.Proposed:
                if event.tool == NOTIFY:
                    session.notices += (event.key,)
                else:
                    session.operations += 1
            elif kind in _WAITS:
                if event.key not in session.waiting + session.notices:
                    session.waiting += (event.key,)
            elif kind is RunStarted:
                session.task, session.tasks = event.task, session.tasks + (event.run == 1)
            elif kind is TaskStopped:
                session.waiting += (event.stop,)
            elif kind in _STOPS:
                session.waiting = _without(session.waiting, event.stop)
                if kind is not TaskExtended:
                    session.completed += 1
                    session.has_failed = kind is TaskEnded and event.fate == "failed"
            elif kind is VerdictGiven:
                session.unverified += event.passed and event.verifier == BUILT_IN
            elif kind is SessionOpened:
                session.agent, session.key_id = event.owner.removeprefix("agent:"), event.key_id
            elif kind is SessionClosed:
                session.is_closed = True

    def digested(self, stored: bytes) -> bytes:
        return msgspec.msgpack.encode(msgspec.structs.replace(self.load(stored), offsets=()))

    def entries(self, key: str, row: Row) -> tuple[str, ...]:
        """Every filter is one range for each status, in either order."""
        if not isinstance(row, SessionRecord):
            return ()
        status, age = row.status, newest_first(row.opened_ms)
        return tuple(
            entry(order, agent, status, *place)
            for agent in {"", row.agent}
            for order, place in (("name", (key,)), ("age", (age, key)))
        )


def _without(keys: tuple[str, ...], key: str) -> tuple[str, ...]:
    return tuple(other for other in keys if other != key)
