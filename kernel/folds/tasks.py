"""Sessions, tasks, runs and journals."""

from remit.kernel.evolve import folds
from remit.kernel.rows import Entry, Task, row_key
from remit.kernel.state import Session
from remit.schemas import tasks as e


@folds(e.SessionOpened)
def _session_opened(session: Session, event: e.SessionOpened) -> None:
    session.update(session.head, owner=event.owner, key_id=event.key_id)


@folds(e.RunStarted)
def _run_started(session: Session, event: e.RunStarted) -> None:
    key = row_key(event.agent, event.task)
    task = session.find(Task, key) or Task(key=key, agent=event.agent, name=event.task)
    session.update(task, run=event.run, on_behalf_of=event.on_behalf_of)


@folds(e.Journalled)
def _journalled(session: Session, event: e.Journalled) -> None:
    session.put(Entry(key=row_key(event.agent, event.task, event.name), value=event.value))


@folds(e.TaskCompleted)
def _task_completed(session: Session, event: e.TaskCompleted) -> None:
    session.update(session.get(Task, row_key(event.agent, event.task)), summary=event.summary)
