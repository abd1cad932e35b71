"""Work that was put off, because it was too large or the blob store was away."""

from remit.kernel.drafting.opened import UNREADABLE
from remit.kernel.evolve import folds
from remit.kernel.state.rows import Op, row_key
from remit.kernel.state.session import Row, Session
from remit.schemas.outages import UndoPutOff
from remit.schemas.partitions import Snoozed
from remit.schemas.stops import WorkDeferred


class Backlog(Row, frozen=True, kw_only=True):
    left: WorkDeferred


class WaitingUndo(Row, frozen=True, kw_only=True):
    """Under the key of the undo that came before it."""


@folds(WorkDeferred)
def _deferred(session: Session, event: WorkDeferred) -> None:
    key = row_key(event.agent, event.task, event.work)
    backlog = Backlog(key=key, left=event, due_ms=event.due_ms)
    (session.drop if event.due_ms is None else session.put)(backlog)


@folds(UndoPutOff)
def _undo_put_off(session: Session, event: UndoPutOff) -> None:
    if event.due_ms is None:
        session.drop(session.get(WaitingUndo, event.key))
    else:
        session.put(WaitingUndo(key=event.key, due_ms=event.due_ms))


@folds(Snoozed)
def _snoozed(session: Session, event: Snoozed) -> None:
    if row := session.row(event.kind, event.key):
        row = session.update(row, due_ms=event.due_ms)
        if isinstance(row, Op) and event.code in UNREADABLE:
            session.update(row, tries=row.tries + 1)
