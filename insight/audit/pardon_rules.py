"""Whether a decision that no true decider signed can be kept without harm.

A decider with the wrong root secret finds every control record void, so it knows no key, tool or
policy. It refuses each command from outside, and serves its own timers as far as it can. Anyone
who can write to the events topic could forge the same, so nothing here is taken on trust: each
event must be one of those few, and must follow from the session as it stood.
"""

from collections.abc import Sequence

from remit.kernel import timing
from remit.kernel.rules.tasks import assignments
from remit.kernel.state.rows import Op, Releasing, Reservation, Task, Usage, row_key
from remit.kernel.state.session import Session
from remit.kernel.state.task_rows import Assignment, HandlerRun, task_of
from remit.policy.control.grants import BUILT_IN
from remit.schemas import limits
from remit.schemas.assignments import AssignmentDue, HandlerFailed, TaskSuspended
from remit.schemas.envelopes import Decision
from remit.schemas.model import Event
from remit.schemas.operations import Denied, Escalated, Expired
from remit.schemas.partitions import REJECTS, Snoozed, Synced
from remit.schemas.stops import StopReminded, TaskStopped
from remit.schemas.verdicts import VerdictAwaited

# One step in the exchange between an operation and a limit, which are in different sessions.
Step = tuple[object, ...]

_LONGEST_DELAY_MS = 86_400_000


def objection_to(decision: Decision) -> str | None:
    """What can be told from the decision alone."""
    if decision.session.startswith(REJECTS):
        is_bare = decision.refusal and not (decision.events or decision.actor)
        return None if is_bare else "it does more than refuse a command"
    if decision.grant not in BUILT_IN or BUILT_IN[decision.grant].actor != decision.actor:
        return f"it answers {decision.actor}, whose key such a decider could not have known"
    if decision.command_expires_ms > decision.now_ms + timing.MAX_COMMAND_LIFE_MS:
        return "its command would be remembered for too long"
    return None


def follows(event: Event, session: Session, now_ms: int, beside: Sequence[Event]) -> bool:
    """`session` is as it stood just before the event. `beside` are all its decision's events."""
    if isinstance(event, AssignmentDue):
        return _is_on_schedule(event, session, now_ms)
    if (getattr(event, "due_ms", None) or 0) > now_ms + _LONGEST_DELAY_MS:
        return False
    match event:
        case Synced() | StopReminded() | VerdictAwaited() | limits.ReleaseConfirmed():
            return True
        case Snoozed():
            row = session.row(event.kind, event.key)
            return row is not None and row.due_ms is not None
        case Expired():
            op = session.get(Op, event.key)
            return op.status == "pending" and op.expires_ms <= now_ms and not op.in_doubt
        case Denied():
            op = session.get(Op, event.key)
            return op.status == "reserving" and event.rule.startswith("limit:") and not op.in_doubt
        case Escalated(cause="undo_failed", due_ms=None):
            return session.get(Op, event.key).is_final
        case TaskStopped(topic=None):
            return task_of(session, event.agent, event.task).is_going
        case TaskSuspended(at_once=False):
            return task_of(session, event.agent, event.task).stopped is not None
        case HandlerFailed():
            handler_run = session.get(HandlerRun, row_key(event.agent, event.task))
            return handler_run.has_started and (handler_run.due_ms or 0) <= now_ms
    return _keeps_the_limit(event, session, beside)


def _is_on_schedule(event: AssignmentDue, session: Session, now_ms: int) -> bool:
    duty, next_ms = session.get(Assignment, row_key(event.agent, event.name)), None
    if duty.terms.schedule:
        next_ms = assignments.next_ms(duty.terms.schedule, duty.terms.time_zone, now_ms)
    is_new = event.skipped or not session.find(Task, row_key(event.agent, event.task))
    return bool(is_new) and (duty.due_ms or 0) <= now_ms and event.due_ms == next_ms


def _keeps_the_limit(event: Event, session: Session, beside: Sequence[Event]) -> bool:
    match event:
        case limits.ReservationRequested():
            op, asked = session.get(Op, event.key), (event.generation, event.holds)
            return op.status == "reserving" and (op.generation, op.shares) == asked
        case limits.ReservationConfirmed():  # the last would have been followed by an order
            return len(session.get(Op, event.key).awaiting) > 1
        case limits.ReleaseRequested():
            if earlier := session.find(Releasing, row_key(event.key, event.generation)):
                return earlier.sessions == event.sessions
            ends = any(isinstance(it, Denied | Expired) and it.key == event.key for it in beside)
            return ends and session.get(Op, event.key).generation == event.generation
        case limits.LimitReserved(hold=hold):
            used = usage.used if (usage := session.find(Usage, hold.period)) else 0
            fits = used + hold.amount <= hold.maximum
            is_first = not session.find(Reservation, row_key(event.key, event.generation))
            return is_first and (event.granted, event.used) == (fits, used + hold.amount * fits)
        case limits.LimitReleased():
            held = session.find(Reservation, row_key(event.key, event.generation))
            held = held or Reservation(granted=True)
            return held.granted and (event.period, event.amount) == (held.period, held.amount)
    return False


def rests_on(event: Event, session: Session) -> Step | None:
    """The step in another session without which this event would cheat a limit."""
    match event:
        case limits.LimitReserved():
            return "asked", event.key, event.generation, session.name, event.hold
        case limits.ReservationConfirmed():
            return "reserved", event.key, session.get(Op, event.key).generation, event.session
        case limits.LimitReleased():
            return "given up", event.key, event.generation, session.name
    return None


def steps_in(event: Event, session: str) -> list[Step]:
    match event:
        case limits.ReservationRequested(key=key, generation=generation):
            return [("asked", key, generation, hold.session, hold) for hold in event.holds]
        case limits.LimitReserved(key=key, generation=generation, granted=True):
            return [("reserved", key, generation, session)]
        case limits.ReleaseRequested(key=key, generation=generation):
            return [("given up", key, generation, limit) for limit in event.sessions]
    return []
