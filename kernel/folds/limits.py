"""Both ends of a reservation: the operation's session, and the limit's."""

from remit.kernel.evolve import folds
from remit.kernel.folds.status import move
from remit.kernel.state.rows import Op, Releasing, Reservation, Usage, row_key
from remit.kernel.state.session import Session
from remit.schemas import limits as e


@folds(e.ReservationRequested)
def _reservation_requested(session: Session, event: e.ReservationRequested) -> None:
    op = session.get(Op, event.key)
    if event.generation == op.generation:
        session.update(op, tries=op.tries + 1, due_ms=event.due_ms)
        return
    move(
        session,
        event,
        generation=event.generation,
        shares=event.holds,
        awaiting=tuple(share.session for share in event.holds),
        due_ms=event.due_ms,
    )


@folds(e.ReservationConfirmed)
def _reservation_confirmed(session: Session, event: e.ReservationConfirmed) -> None:
    op = session.get(Op, event.key)
    session.update(op, awaiting=tuple(each for each in op.awaiting if each != event.session))


@folds(e.ReleaseRequested)
def _release_requested(session: Session, event: e.ReleaseRequested) -> None:
    key = row_key(event.key, event.generation)
    if earlier := session.find(Releasing, key):
        session.update(earlier, tries=earlier.tries + 1, due_ms=event.due_ms)
        return
    session.update(session.get(Op, event.key), shares=(), awaiting=())
    session.put(
        Releasing(
            key=key,
            operation=event.key,
            generation=event.generation,
            sessions=event.sessions,
            due_ms=event.due_ms,
        )
    )


@folds(e.ReleaseConfirmed)
def _release_confirmed(session: Session, event: e.ReleaseConfirmed) -> None:
    row = session.get(Releasing, row_key(event.key, event.generation))
    if others := tuple(each for each in row.sessions if each != event.session):
        session.update(row, sessions=others)
    else:
        session.drop(row)


@folds(e.LimitReserved)
def _limit_reserved(session: Session, event: e.LimitReserved) -> None:
    key, share = row_key(event.key, event.generation), event.hold
    amount = share.amount if event.granted else 0
    due_ms = session.stamp.now_ms + share.window_ms if share.window_ms and amount else None
    session.put(
        Reservation(
            key=key, granted=event.granted, period=share.period, amount=amount, due_ms=due_ms
        )
    )
    session.put(Usage(key=share.period, used=event.used))


@folds(e.LimitReleased)
def _limit_released(session: Session, event: e.LimitReleased) -> None:
    session.put(Reservation(key=row_key(event.key, event.generation), granted=False))
    if event.amount:
        usage = session.get(Usage, event.period)
        session.update(usage, used=usage.used - event.amount)
