"""Sessions, tasks, runs and journals."""

from remit.kernel.evolve import folds
from remit.kernel.folds.handler_runs import cancel_handler, resume_if_suspended
from remit.kernel.folds.task_totals import charge
from remit.kernel.state.rows import Entry, Task, row_key
from remit.kernel.state.session import Session
from remit.kernel.state.task_rows import Earmark, Verifying, extensions_above, task_of, top_of
from remit.policy.budgets import DEFAULT
from remit.schemas import tasks as e
from remit.schemas.budgets import Spend


@folds(e.SessionOpened)
def _session_opened(session: Session, event: e.SessionOpened) -> None:
    session.update(session.head, owner=event.owner, key_id=event.key_id)


@folds(e.RunStarted)
def _run_started(session: Session, event: e.RunStarted) -> None:
    key = row_key(event.agent, event.task)
    task = session.find(Task, key) or Task(key=key, agent=event.agent, name=event.task)
    parent = task_of(session, event.agent, event.parent) if event.parent else None
    if not task.run:
        task = session.update(
            task,
            budget=event.budget or DEFAULT,
            deadline_ms=event.deadline_ms,
            due_ms=event.deadline_ms if task.is_going else task.due_ms,
        )
        if parent:
            task = adopt(session, parent, task)
    session.update(
        task,
        run=event.run,
        parent_run=parent.run if parent else 0,
        on_behalf_of=event.on_behalf_of,
        state_version=event.state_version,
        extensions_seen=extensions_above(session, task),
        has_news=False,
    )


def adopt(session: Session, parent: Task, child: Task) -> Task:
    children = (*parent.open_children, child.key)
    session.update(parent, children=parent.children + 1, open_children=children)
    return session.update(child, parent=parent.key, givers=parent.givers)


@folds(e.Earmarked)
def _earmarked(session: Session, event: e.Earmarked) -> None:
    """An earlier earmark of this name stays spent: the run that made it may have been billed."""
    task, amount = task_of(session, event.agent, event.task), event.amount
    session.put(Earmark(key=row_key(task.key, event.name), amount=amount))
    charge(session, task, amount.steps, amount.money, amount.tokens)


@folds(e.Journalled)
def _journalled(session: Session, event: e.Journalled) -> None:
    key = row_key(event.agent, event.task, event.name)
    session.put(Entry(key=key, value=event.value))
    if event.reserved:
        session.drop(session.get(Earmark, key))
    if used := event.used:
        held, task = event.reserved or Spend(), task_of(session, event.agent, event.task)
        more = used.steps - held.steps, used.money - held.money, used.tokens - held.tokens
        charge(session, task, *more)
    if event.untrusted:
        session.update(session.head, untrusted=True)


@folds(e.Checkpointed)
def _checkpointed(session: Session, event: e.Checkpointed) -> None:
    session.update(task_of(session, event.agent, event.task), snapshot=event.snapshot)


@folds(e.TaskCompleted)
def _task_completed(session: Session, event: e.TaskCompleted) -> None:
    task = task_of(session, event.agent, event.task)
    finish(session, session.update(task, summary=event.summary))


def finish(session: Session, task: Task) -> None:
    session.update(cancel_handler(session, task), stopped=None, due_ms=None, parked=())
    drop_claim(session, task.key)
    if task.parent:
        parent = session.get(Task, task.parent)
        others = tuple(key for key in parent.open_children if key != task.key)
        top = top_of(session, session.update(parent, open_children=others))
        resume_if_suspended(session, session.update(top, has_news=True) if task.handed_off else top)


def drop_claim(session: Session, key: str) -> None:
    if (task := session.get(Task, key)).is_claimed:
        session.update(task, is_claimed=False)
        session.drop(session.get(Verifying, key))
