"""A call on its way to an approver: whether its limits have room, and who may answer it."""

from remit.kernel.evolve import folds
from remit.kernel.folds.status import move
from remit.kernel.state.rows import Op
from remit.kernel.state.session import Row, Session
from remit.schemas.room import RoomAsked, RoomFound, Waiter, WaitersChanged
from remit.schemas.routing import Routed


class Waiters(Row, frozen=True, kw_only=True):
    """In a limit's session: the held calls that will want a share, oldest first."""

    waiters: tuple[Waiter, ...] = ()


@folds(Routed)
def _routed(session: Session, event: Routed) -> None:
    session.update(session.get(Op, event.key), routing=event.routing)


@folds(RoomAsked)
def _room_asked(session: Session, event: RoomAsked) -> None:
    op = session.get(Op, event.key)
    tries = op.tries + 1 if op.room_awaited else 0
    move(session, event, room_asked=event.sessions, tries=tries, due_ms=event.due_ms)


@folds(RoomFound)
def _room_found(session: Session, event: RoomFound) -> None:
    op = session.get(Op, event.key)
    session.update(op, room_asked=tuple(it for it in op.room_asked if it != event.session))


@folds(WaitersChanged)
def _waiters_changed(session: Session, event: WaitersChanged) -> None:
    joined = (event.joined,) if event.joined else ()
    gone = {*event.left, *(it.key for it in joined)}
    before = (session.find(Waiters) or Waiters()).waiters
    session.put(Waiters(waiters=(*(it for it in before if it.key not in gone), *joined)))
