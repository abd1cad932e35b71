"""Changing an operation's status, and keeping the totals that depend on it."""

from typing import Any

from remit.kernel.folds import task_totals
from remit.kernel.folds.sagas import wake_sagas
from remit.kernel.state.lifecycle import status_after
from remit.kernel.state.rows import FINAL, Op, Task, row_key
from remit.kernel.state.session import Session
from remit.kernel.state.task_rows import HandlerRun, Verifying, lineage, task_of


def move(session: Session, event: Any, **fields: Any) -> Op:
    """Give the event's operation its next status, and these fields."""
    op = session.get(Op, event.key)
    status = status_after(op.status, event)
    if (status in FINAL) != op.is_final:
        count_open(session, op, -1)
    if status in FINAL:
        fields["due_ms"] = None
    if "cost" in fields and fields["cost"] != op.cost:
        head = session.head
        session.update(head, spent=head.spent + fields["cost"] - op.cost)
    if status != op.status:
        fields = {"tries": 0, "escalated": False} | fields
    task_totals.moved(session, op, moved := session.update(op, status=status, **fields))
    if status in FINAL and status != op.status and (op.undoes or op.is_the_agents):
        wake_sagas(session, task_of(session, op.agent, op.task))
    return moved


def tries_after(work: Op | HandlerRun | Verifying, due_ms: int) -> int:
    """An order that does not put the timer off repeats the last one, and is no new try."""
    return work.tries + (not work.tries or due_ms > (work.due_ms or 0))


def count_open(session: Session, op: Op, change: int) -> None:
    if op.is_the_agents:
        head, task = session.head, session.get(Task, row_key(op.agent, op.task))
        total = head.operations + (change > 0)
        session.update(head, in_flight=head.in_flight + change, operations=total)
        task = session.update(task, open=task.open + change)
        for each in lineage(session, task) if op.safety != "read" else ():
            session.update(each, open_writes=each.open_writes + change)
