"""A session's idle timer, and its closing."""

from remit.kernel.evolve import folds
from remit.kernel.state.session import Row, Session
from remit.schemas.closing import ClosingScheduled, SessionClosed, SessionExpired


class Idle(Row, frozen=True, kw_only=True):
    """Its timer is when the session may have been idle long enough to close."""

    active_ms: int = 0
    sequence: int = 0  # of the decision that set it, which is no activity


@folds(ClosingScheduled)
def _scheduled(session: Session, event: ClosingScheduled) -> None:
    idle = Idle(due_ms=event.due_ms, active_ms=event.active_ms, sequence=session.chain.sequence + 1)
    (session.drop if event.due_ms is None else session.put)(idle)


@folds(SessionClosed)
def _closed(session: Session, _: SessionClosed) -> None:
    session.drop(Idle())
    session.update(session.head, is_closed=True)


@folds(SessionExpired)
def _expired(session: Session, _: SessionExpired) -> None:
    session.update(session.head, has_expired=True)
