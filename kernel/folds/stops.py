"""Stopping a task, and what a human makes of that."""

from remit.kernel.evolve import folds
from remit.kernel.folds.handler_runs import resume_if_suspended, suspend
from remit.kernel.folds.status import move
from remit.kernel.folds.task_totals import count_refusal
from remit.kernel.folds.tasks import drop_claim, finish
from remit.kernel.state.rows import row_key
from remit.kernel.state.session import Session
from remit.kernel.state.task_rows import RecentCalls, Waiver, task_of
from remit.schemas import stops as e


@folds(e.TaskStopped)
def _task_stopped(session: Session, event: e.TaskStopped) -> None:
    task = task_of(session, event.agent, event.task)
    task = session.update(task, stopped=event, stops=task.stops + 1, due_ms=event.due_ms)
    if event.cause == "verifier":
        drop_claim(session, task.key)
    elif event.cause == "handler":
        suspend(session, task)


@folds(e.StopReminded)
def _stop_reminded(session: Session, event: e.StopReminded) -> None:
    task = task_of(session, event.agent, event.task)
    session.update(task, reminders=task.reminders + 1, due_ms=event.due_ms)


@folds(e.Rebuffed)
def _rebuffed(session: Session, event: e.Rebuffed) -> None:
    count_refusal(session, task_of(session, event.agent, event.task), event.call)


@folds(e.Parked)
def _parked(session: Session, event: e.Parked) -> None:
    move(session, event, due_ms=None)  # the stopped task's timer stands for it
    task = task_of(session, event.agent, event.task)
    session.update(task, parked=(*task.parked, event.key))


@folds(e.TaskExtended)
def _task_extended(session: Session, event: e.TaskExtended) -> None:
    task = task_of(session, event.agent, event.task)
    assert task.stopped
    if task.stopped.topic:
        session.put(Waiver(key=row_key(task.key, task.stopped.topic), note=event.note))
    if recent := session.find(RecentCalls, task.key):
        session.drop(recent)
    task = session.update(
        task,
        stopped=None,
        reminders=0,
        parked=(),
        budget=event.budget,
        deadline_ms=event.deadline_ms,
        due_ms=event.deadline_ms,
    )
    resume_if_suspended(session, task)


@folds(e.TaskEnded)
def _task_ended(session: Session, event: e.TaskEnded) -> None:
    task = task_of(session, event.agent, event.task)
    last_words = event.note if task.handed_off else None
    finish(session, session.update(task, ended=event.fate, last_words=last_words))
