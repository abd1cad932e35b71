"""Who has delegated to a task, and who vouches for an operation's user."""

from remit.kernel.evolve import folds
from remit.kernel.state.rows import Op, row_key
from remit.kernel.state.session import Row, Session
from remit.schemas import delegation as e


class Delegation(Row, frozen=True, kw_only=True):
    """Under its task's key. The task may be yet to begin."""

    human: str
    grant: str


@folds(e.Delegated)
def _delegated(session: Session, event: e.Delegated) -> None:
    session.put(Delegation(key=row_key(event.agent, event.task), human=event.by, grant=event.grant))


@folds(e.Undelegated)
def _undelegated(session: Session, event: e.Undelegated) -> None:
    session.drop(session.get(Delegation, row_key(event.agent, event.task)))


@folds(e.UserChecked)
def _user_checked(session: Session, event: e.UserChecked) -> None:
    session.update(session.get(Op, event.key), verified_by=event.verified_by)
