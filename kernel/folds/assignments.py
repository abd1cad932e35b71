"""Assignments, and the summons that gets a task's handler run."""

from remit.kernel.evolve import folds
from remit.kernel.folds.moves import tries_after
from remit.kernel.folds.summons import dismiss, summon, suspend
from remit.kernel.state.rows import Task, row_key
from remit.kernel.state.session import Session
from remit.kernel.state.task_rows import Assignment, Summons, task_of
from remit.schemas import assignments as e


@folds(e.Assigned)
def _assigned(session: Session, event: e.Assigned) -> None:
    key = row_key(event.agent, event.name)
    last = earlier.last_task if (earlier := session.find(Assignment, key)) else None
    session.put(Assignment(key=key, terms=event, last_task=last, due_ms=event.due_ms))


@folds(e.Unassigned)
def _unassigned(session: Session, event: e.Unassigned) -> None:
    session.drop(session.get(Assignment, row_key(event.agent, event.name)))


@folds(e.AssignmentDue)
def _assignment_due(session: Session, event: e.AssignmentDue) -> None:
    duty = session.get(Assignment, row_key(event.agent, event.name))
    last = duty.last_task if event.skipped else event.task
    session.update(duty, last_task=last, due_ms=event.due_ms)
    if event.due_ms is None:
        session.drop(duty)
    if not event.skipped:
        key = row_key(event.agent, event.task)
        summon(session, Task(key=key, agent=event.agent, name=event.task, assigned=duty.terms))


@folds(e.TaskSuspended)
def _task_suspended(session: Session, event: e.TaskSuspended) -> None:
    (summon if event.at_once else suspend)(session, task_of(session, event.agent, event.task))


@folds(e.HandlerOrdered)
def _handler_ordered(session: Session, event: e.HandlerOrdered) -> None:
    summons = session.get(Summons, row_key(event.agent, event.task))
    session.update(summons, tries=tries_after(summons, event.due_ms), due_ms=event.due_ms)


@folds(e.HandlerStarted)
def _handler_started(session: Session, event: e.HandlerStarted) -> None:
    summons = session.get(Summons, row_key(event.agent, event.task))
    session.update(summons, has_started=True, due_ms=event.due_ms)


@folds(e.HandlerFailed)
def _handler_failed(session: Session, event: e.HandlerFailed) -> None:
    task = task_of(session, event.agent, event.task)
    failures = session.get(Summons, task.key).failures + bool(event.error)
    session.update(summon(session, task), failures=failures, due_ms=event.due_ms)


@folds(e.HandlerDismissed)
def _handler_dismissed(session: Session, event: e.HandlerDismissed) -> None:
    dismiss(session, task_of(session, event.agent, event.task))
