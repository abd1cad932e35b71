"""A write that finishes later, from its acceptance until it is confirmed or bounces."""

from typing import Literal

from remit.kernel.evolve import folds
from remit.kernel.folds.status import move
from remit.kernel.state.rows import Op, Task, row_key
from remit.kernel.state.session import Row, Session
from remit.schemas import settlements as e
from remit.schemas.envelopes import Payload


class Settlement(Row, frozen=True, kw_only=True):
    """What is kept for a write's receipt until it is confirmed. The operation has the timer."""

    result: Payload | None = None
    notes: Payload | None = None
    evidence: Literal["report", "probe", "human", "callback"] = "callback"
    accepted_ms: int = 0
    confirmed_by: e.Source | None = None
    confirmed_result: Payload | None = None
    bounced_by: e.Source | None = None


class Freed(Row, frozen=True, kw_only=True):
    """Under a limit's session: the last write here whose bounce gave a share of it back."""

    operation: str
    generation: int


def settlement_of(session: Session, key: str) -> Settlement:
    return session.find(Settlement, key) or Settlement(key=key)


@folds(e.Accepted)
def _accepted(session: Session, event: e.Accepted) -> None:
    row, op = settlement_of(session, event.key), session.get(Op, event.key)
    session.update(
        row,
        result=event.result,
        notes=event.notes,
        evidence=event.evidence,
        accepted_ms=row.accepted_ms or session.stamp.now_ms,
    )
    move(
        session,
        event,
        reason=None,
        in_doubt=False,
        landed=op.landed or (event.attempt,),
        expires_ms=event.expires_ms,
        due_ms=event.due_ms,
    )


@folds(e.PollOrdered)
def _poll_ordered(session: Session, event: e.PollOrdered) -> None:
    session.update(session.get(Op, event.key), due_ms=event.due_ms)


@folds(e.BecameOverdue)
def _became_overdue(session: Session, event: e.BecameOverdue) -> None:
    session.update(session.get(Op, event.key), escalated=True, reminders=0, due_ms=event.due_ms)


@folds(e.Confirmed)
def _confirmed(session: Session, event: e.Confirmed) -> None:
    row = settlement_of(session, event.key)
    session.update(row, confirmed_by=event.source, confirmed_result=event.result)


@folds(e.Bounced)
def _bounced(session: Session, event: e.Bounced) -> None:
    op = session.get(Op, event.key)
    session.update(settlement_of(session, event.key), bounced_by=event.source)
    for share in op.shares:
        session.put(Freed(key=share.session, operation=op.key, generation=op.generation))
    landed, has_incident = op.landed or (op.attempt,), op.has_incident or event.after_success
    move(session, event, result=None, landed=landed, has_incident=has_incident)
    if event.after_success and op.is_the_agents:
        task = session.get(Task, row_key(op.agent, op.task))
        session.update(task, committed=task.committed - 1)


@folds(e.BounceDismissed)
def _bounce_dismissed(session: Session, event: e.BounceDismissed) -> None:
    session.update(session.get(Op, event.key), has_incident=False)
