"""How far a saga has got with undoing its task's writes."""

from remit.kernel.evolve import folds
from remit.kernel.folds.handler_runs import AT_ONCE_MS
from remit.kernel.state.rows import Op, Task, row_key
from remit.kernel.state.session import Row, Session
from remit.kernel.state.task_rows import lineage, task_of
from remit.schemas import sagas as e


class Saga(Row, frozen=True, kw_only=True):
    """Under the key of a task that has ended. While it waits, an operation has the timer."""

    by: str
    grant: str
    latest: str | None = None  # the tree's last write, when it last looked
    at: str | None = None  # the write that it has reached
    has_ended: bool = False


def wake_sagas(session: Session, task: Task) -> None:
    """A write or an undo of the task has ended, which a saga above it may have waited for."""
    for each in lineage(session, task):
        if each.ended and (saga := session.find(Saga, each.key)):
            session.update(saga, due_ms=AT_ONCE_MS)


@folds(e.SagaDeclared)
def _declared(session: Session, event: e.SagaDeclared) -> None:
    session.update(task_of(session, event.agent, event.task), is_saga=True)


@folds(e.SagaBegan)
def _began(session: Session, event: e.SagaBegan) -> None:
    key = row_key(event.agent, event.task)
    session.put(Saga(key=key, by=event.by, grant=event.grant, due_ms=AT_ONCE_MS))


@folds(e.SagaAdvanced)
def _advanced(session: Session, event: e.SagaAdvanced) -> None:
    saga = session.get(Saga, row_key(event.agent, event.task))
    has_ended = saga.has_ended and (saga.latest, saga.at) == (event.latest, event.at)
    session.update(saga, latest=event.latest, at=event.at, due_ms=event.due_ms, has_ended=has_ended)


@folds(e.SagaEnded)
def _ended(session: Session, event: e.SagaEnded) -> None:
    session.update(session.get(Saga, row_key(event.agent, event.task)), has_ended=True)


@folds(e.LeftStanding)
def _left_standing(session: Session, event: e.LeftStanding) -> None:
    op = session.update(session.get(Op, event.key), escalated=False)
    if not op.has_outlived_task:
        session.update(session.get(Op, op.undoes or op.key), is_left_standing=True)
        wake_sagas(session, task_of(session, op.agent, op.task))
