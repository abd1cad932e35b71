"""Who runs a task: the agent's own process, its handler, or while it is suspended, nobody."""

from remit.kernel.state.rows import Task
from remit.kernel.state.session import Session
from remit.kernel.state.task_rows import HandlerRun, top_of

AT_ONCE_MS = 1  # a fold has no clock, but any time long past will do


def schedule_handler(session: Session, task: Task) -> HandlerRun:
    task = session.update(task, handling="scheduled", rounds=task.rounds + 1)
    session.put(handler_run := HandlerRun(key=task.key, round=task.rounds, due_ms=AT_ONCE_MS))
    return handler_run


def cancel_handler(session: Session, task: Task) -> Task:
    if task.handling == "scheduled":
        session.drop(session.get(HandlerRun, task.key))
    return session.update(task, handling=None)


def suspend(session: Session, task: Task) -> None:
    session.update(cancel_handler(session, task), handling="suspended")


def resume_if_suspended(session: Session, task: Task) -> None:
    """Something that the task may have waited for has ended, so its handler runs again."""
    top = top_of(session, task)
    if top.handling == "suspended" and top.is_going:
        schedule_handler(session, top)
