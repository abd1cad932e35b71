"""What happens to a session as a whole: its notes, its erasure, and an imported run."""

from remit.kernel.evolve import folds
from remit.kernel.state.session import Row, Session
from remit.schemas.erasure import Erased, ErasureBegan
from remit.schemas.operations import Noted
from remit.schemas.outages import NotesCaughtUp, NotesPutOff
from remit.schemas.rollout import RunImported


class Erasure(Row, frozen=True, kw_only=True):
    is_done: bool = False


class Import(Row, frozen=True, kw_only=True):
    """The session has its run."""


@folds(Noted)
def _noted(session: Session, event: Noted) -> None:
    session.update(session.head, notes=event.notes)


@folds(NotesPutOff)
def _put_off(session: Session, event: NotesPutOff) -> None:
    head = session.head
    session.update(head, unread_notes=(*head.unread_notes, event.changes), due_ms=event.due_ms)


@folds(NotesCaughtUp)
def _caught_up(session: Session, _: NotesCaughtUp) -> None:
    session.update(session.head, unread_notes=(), due_ms=None)


@folds(ErasureBegan)
def _began(session: Session, _: ErasureBegan) -> None:
    session.put(Erasure())


@folds(Erased)
def _erased(session: Session, _: Erased) -> None:
    session.put(Erasure(is_done=True))


@folds(RunImported)
def _imported(session: Session, event: RunImported) -> None:
    session.put(Import())
    if event.run.key_id:  # it has a subject, whose erasure will come here too
        session.update(session.head, key_id=event.run.key_id)
