"""A limit's own session. One partition decides all its reservations, so none can overshoot."""

from remit.kernel.drafting.draft import Draft, answers, wakes
from remit.kernel.rules.shared.access import require_decider
from remit.kernel.rules.system import waiters
from remit.kernel.state.rows import Reservation, Usage, row_key
from remit.schemas import limits as m


@answers(m.Reserve)
def reserve(draft: Draft, command: m.Reserve) -> None:
    require_decider(draft)
    session, share = draft.session, command.hold
    key, generation = command.key, command.generation
    if not session.find(Reservation, row_key(key, generation)):
        used = usage.used if (usage := session.find(Usage, share.period)) else 0
        fits = used + share.amount <= share.maximum
        draft.emit(m.LimitReserved(key, generation, share, fits, used + share.amount * fits))
    granted = session.get(Reservation, row_key(key, generation)).granted
    draft.send(command.reply_to, m.AnswerReserve(key, generation, session.name, granted))
    waiters.tell_of_shrinking(draft)


@wakes(Reservation)
def _leave_the_window(draft: Draft, row: Reservation) -> None:
    """A rolling window is one period that never ends, in which each share has its own timer."""
    key, _, generation = row.key.rpartition(row_key("", ""))
    draft.emit(m.LimitReleased(key, int(generation), row.period, row.amount))


@answers(m.Release)
def release(draft: Draft, command: m.Release) -> None:
    require_decider(draft)
    key, generation = command.key, command.generation
    row = draft.session.find(Reservation, row_key(key, generation)) or Reservation(granted=True)
    if row.granted:
        draft.emit(m.LimitReleased(key, generation, row.period, row.amount))
    draft.send(command.reply_to, m.AnswerRelease(key, generation, draft.session.name))
