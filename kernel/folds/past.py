"""Both ends of a consultation: the operation's session, and the past's."""

from bisect import bisect_left
from decimal import MAX_PREC, Context, Decimal

from remit.kernel.evolve import folds
from remit.kernel.folds.status import move
from remit.kernel.state.past_rows import Book, Consultation, Mark, Owed, Slot
from remit.kernel.state.session import Session
from remit.schemas import past as e

MAX_SLOTS = 500
EXACT = Context(prec=MAX_PREC)


@folds(e.PastAsked)
def _past_asked(session: Session, event: e.PastAsked) -> None:
    move(session, event, due_ms=None)
    session.update(_consulted(session, event), is_for_judgement=True)


@folds(e.PastTold)
def _past_told(session: Session, event: e.PastTold) -> None:
    session.update(_consulted(session, event), lease_id=event.lease_id, worker=event.worker)


def _consulted(session: Session, event: e.PastAsked | e.PastTold) -> Consultation:
    last = session.find(Consultation, event.key) or Consultation()
    if event.round == last.round:
        return session.update(last, tries=last.tries + 1, due_ms=event.due_ms)
    return Consultation(
        key=event.key,
        round=event.round,
        stakes=event.stakes,
        awaiting=tuple(stake.session for stake in event.stakes),
        readings=() if any(stake.name for stake in event.stakes) else last.readings,
        due_ms=event.due_ms,
    )


@folds(e.PastAnswered)
def _past_answered(session: Session, event: e.PastAnswered) -> None:
    row = session.get(Consultation, event.key)
    if event.figures:
        stake = next(stake for stake in row.stakes if stake.session == event.session)
        row = session.update(row, readings=(*row.readings, (stake, event.figures)))
    awaiting = tuple(each for each in row.awaiting if each != event.session)
    row = session.update(row, awaiting=awaiting, must_wait=row.must_wait or event.must_wait)
    if not awaiting:
        session.update(row, due_ms=None, is_for_judgement=False, lease_id="", worker="")


@folds(e.PastOwed)
def _past_owed(session: Session, event: e.PastOwed) -> None:
    row = Owed(key=event.key, due_ms=event.due_ms)
    if event.due_ms is None:
        session.drop(row)
    else:
        session.put(row)


@folds(e.PastRecorded)
def _past_recorded(session: Session, event: e.PastRecorded) -> None:
    book, stake, now_ms = session.find(Book) or Book(), event.stake, session.stamp.now_ms
    slots = list(book.slots)
    if (mark := session.find(Mark, event.key)) and mark.stake.standing == "happened":
        _take_out(slots, mark.stake)
    if stake.standing == "happened":
        _put_in(slots, stake)
    if len(slots) > MAX_SLOTS:
        _merge_two(slots, 0 if stake.within_ms is None else now_ms - stake.within_ms)
    stakes = dict(book.open) | {event.key: stake}  # one that was there keeps its place
    still_open = tuple((key, it) for key, it in stakes.items() if is_open(it, now_ms))
    session.put(Book(open=still_open, slots=tuple(slots)))
    session.put(Mark(key=event.key, round=event.round, stake=stake))


def is_open(stake: e.Stake, now_ms: int) -> bool:
    return stake.standing == "in_flight" or stake.reserved_until_ms > now_ms


def _put_in(slots: list[Slot], stake: e.Stake) -> None:
    """Slots never overlap, so that a call can be found again by its time."""
    at_ms = stake.happened_ms
    index, new = bisect_left(slots, (at_ms,)), Slot(at_ms, at_ms, 1, Decimal(stake.amount))
    if index < len(slots) and slots[index].from_ms <= at_ms:
        slots[index] = _merged(new, slots[index])
    else:
        slots.insert(index, new)


def _take_out(slots: list[Slot], stake: e.Stake) -> None:
    index = bisect_left(slots, (stake.happened_ms,))
    at_ms, from_ms, calls, amount = slots[index]
    rest = Slot(at_ms, from_ms, calls - 1, EXACT.subtract(amount, Decimal(stake.amount)))
    slots[index : index + 1] = [rest] * (rest.calls > 0)


def _merge_two(slots: list[Slot], opens_ms: int) -> None:
    """Two that have left the window, or else the closest. A call may count longer, never less."""
    gaps = [(slots[n + 1].at_ms - slots[n].at_ms, n) for n in range(len(slots) - 1)]
    index = 0 if slots[1].at_ms <= opens_ms else min(gaps)[1]
    slots[index : index + 2] = [_merged(slots[index], slots[index + 1])]


def _merged(early: Slot, late: Slot) -> Slot:
    from_ms, amount = min(early.from_ms, late.from_ms), EXACT.add(early.amount, late.amount)
    return Slot(late.at_ms, from_ms, early.calls + late.calls, amount)
