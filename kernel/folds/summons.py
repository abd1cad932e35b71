"""Who has a task: a process of the agent's own, its handler, or for now nobody."""

from remit.kernel.state.rows import Task
from remit.kernel.state.session import Session
from remit.kernel.state.task_rows import Summons, lineage

_AT_ONCE_MS = 1  # a fold has no clock, but any time long past will do


def summon(session: Session, task: Task) -> Summons:
    task = session.update(task, handling="summoned", rounds=task.rounds + 1)
    session.put(summons := Summons(key=task.key, round=task.rounds, due_ms=_AT_ONCE_MS))
    return summons


def dismiss(session: Session, task: Task) -> Task:
    if task.handling == "summoned":
        session.drop(session.get(Summons, task.key))
    return session.update(task, handling=None)


def suspend(session: Session, task: Task) -> None:
    session.update(dismiss(session, task), handling="suspended")


def rouse(session: Session, task: Task) -> None:
    """Something that the task, or an ancestor, may have been waiting for has ended."""
    *_, root = lineage(session, task)
    if root.handling == "suspended" and root.is_going:
        summon(session, root)
