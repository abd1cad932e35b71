"""An operation from its dispatch to its receipt."""

from remit.kernel.evolve import folds
from remit.kernel.folds.status import move, tries_after
from remit.kernel.state.lifecycle import status_after
from remit.kernel.state.rows import Op, Task, row_key
from remit.kernel.state.session import Session
from remit.kernel.state.task_rows import lineage
from remit.schemas import operations as e
from remit.schemas.restoring import Suspected


@folds(e.Dispatched)
def _dispatched(session: Session, event: e.Dispatched) -> None:
    op = session.get(Op, event.key)
    has_moved = status_after(op.status, event) != op.status
    tries = 1 if event.halted or has_moved else tries_after(op, event.due_ms)
    move(session, event, tries=tries, due_ms=event.due_ms)


@folds(e.AttemptGranted)
def _attempt_granted(session: Session, event: e.AttemptGranted) -> None:
    op = session.get(Op, event.key)
    move(
        session,
        event,
        attempt=event.attempt,
        lease_id=event.claim,
        deadline_ms=event.deadline_ms,
        facts_ms=0,  # the next attempt needs its own
        doubted_attempt=op.doubted_attempt if op.in_doubt else event.attempt,
        doubted_since_ms=op.doubted_since_ms if op.in_doubt else event.granted_ms,
        due_ms=event.due_ms,
    )


@folds(e.AttemptFailed)
def _attempt_failed(session: Session, event: e.AttemptFailed) -> None:
    failures = session.get(Op, event.key).failures + event.counted
    move(
        session,
        event,
        failures=failures,
        in_doubt=False,
        facts_ms=0,
        tries=0,
        reason=event.reason,
        due_ms=event.due_ms,
    )


@folds(e.BecameAmbiguous)
def _became_ambiguous(session: Session, event: e.BecameAmbiguous) -> None:
    move(session, event, in_doubt=True, reason=event.reason, due_ms=event.due_ms)


@folds(e.ProbeOrdered)
def _probe_ordered(session: Session, event: e.ProbeOrdered) -> None:
    op = session.get(Op, event.key)
    tries = tries_after(op, event.due_ms) if event.conclusive else op.tries
    session.update(op, tries=tries, due_ms=event.due_ms)


@folds(e.Executed)
def _executed(session: Session, event: e.Executed) -> None:
    before = session.get(Op, event.key)
    op = move(
        session,
        event,
        result=event.result,
        reason=None,
        in_doubt=False,
        landed=before.landed if before.status == "accepted" else (event.attempt,),
        is_reported=event.evidence == "report",
    )
    if event.untrusted:
        session.update(session.head, untrusted=True)
    if op.safety != "read" and op.is_the_agents:
        task = session.get(Task, row_key(op.agent, op.task))
        *_, root = lineage(session, session.update(task, last_write=op.key))
        session.update(op, previous_write=task.last_write, previous_effect=root.last_effect)
        session.update(root, last_effect=op.key)


@folds(e.UntrustedErrorSeen)
def _untrusted_error_seen(session: Session, _: e.UntrustedErrorSeen) -> None:
    session.update(session.head, untrusted=True)


@folds(e.Failed)
def _failed(session: Session, event: e.Failed) -> None:
    move(session, event, reason=event.reason, in_doubt=False, cost=0)


@folds(e.Escalated)
def _escalated(session: Session, event: e.Escalated) -> None:
    op = session.get(Op, event.key)
    session.update(op, escalated=True, reason=event.reason, due_ms=event.due_ms)


@folds(e.Reminded)
def _reminded(session: Session, event: e.Reminded) -> None:
    op = session.get(Op, event.key)
    session.update(op, reminders=op.reminders + 1, due_ms=event.due_ms)


@folds(e.DuplicateDetected)
def _duplicate_detected(session: Session, event: e.DuplicateDetected) -> None:
    op = session.get(Op, event.key)
    session.update(op, landed=(*op.landed, event.attempt), has_incident=True)


@folds(e.DuplicateDismissed)
def _duplicate_dismissed(session: Session, event: e.DuplicateDismissed) -> None:
    session.update(session.get(Op, event.key), has_incident=False)


@folds(Suspected)
def _suspected(session: Session, event: Suspected) -> None:
    op = session.get(Op, event.key)
    session.update(op, suspect=(op.attempt + 1, event.since_ms))
