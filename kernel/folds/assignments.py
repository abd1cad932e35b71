"""Assignments, and the runs of a task's handler."""

from remit.kernel.evolve import folds
from remit.kernel.folds.handler_runs import cancel_handler, schedule_handler, suspend
from remit.kernel.folds.status import tries_after
from remit.kernel.state.rows import Task, row_key
from remit.kernel.state.session import Session
from remit.kernel.state.task_rows import Assignment, HandlerRun, task_of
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
        schedule_handler(
            session, Task(key=key, agent=event.agent, name=event.task, assigned=duty.terms)
        )


@folds(e.TaskSuspended)
def _task_suspended(session: Session, event: e.TaskSuspended) -> None:
    (schedule_handler if event.at_once else suspend)(
        session, task_of(session, event.agent, event.task)
    )


@folds(e.HandlerOrdered)
def _handler_ordered(session: Session, event: e.HandlerOrdered) -> None:
    handler_run = session.get(HandlerRun, row_key(event.agent, event.task))
    session.update(handler_run, tries=tries_after(handler_run, event.due_ms), due_ms=event.due_ms)


@folds(e.HandlerStarted)
def _handler_started(session: Session, event: e.HandlerStarted) -> None:
    handler_run = session.get(HandlerRun, row_key(event.agent, event.task))
    session.update(handler_run, has_started=True, due_ms=event.due_ms)


@folds(e.HandlerFailed)
def _handler_failed(session: Session, event: e.HandlerFailed) -> None:
    task = task_of(session, event.agent, event.task)
    failures = session.get(HandlerRun, task.key).failures + bool(event.error)
    session.update(schedule_handler(session, task), failures=failures, due_ms=event.due_ms)


@folds(e.HandlerDismissed)
def _handler_dismissed(session: Session, event: e.HandlerDismissed) -> None:
    cancel_handler(session, task_of(session, event.agent, event.task))
