"""In a limit's session: telling calls that wait for approval whether they would fit."""

from remit.kernel.drafting.draft import ANSWERS, Draft, Request, answers
from remit.kernel.folds.routing import Waiters
from remit.kernel.rules.shared.access import require_decider
from remit.schemas.limits import AnswerReserve, LimitReserved, Reserve
from remit.schemas.room import AnswerRoom, AskRoom, Waiter, WaitersChanged

MAX_WAITERS = 64  # any others find out with their next reminder


@answers(AskRoom)
def ask_room(draft: Draft, command: AskRoom) -> None:
    require_decider(draft)
    waiter = command.waiter
    if fits := _would_fit(draft, command):
        others = [it for it in _waiters(draft) if it.key != waiter.key]
        kept = [it for it in others if it.until_ms > draft.now_ms][1 - MAX_WAITERS :]
        draft.emit(WaitersChanged(waiter, tuple(it.key for it in others if it not in kept)))
    draft.send(waiter.reply_to, AnswerRoom(waiter.key, waiter.share, "enough" if fits else "none"))


def tell_of_shrinking(draft: Draft) -> None:
    """Comes after a reservation. Each that may no longer fit asks again, for its period of now."""
    for taken in [it for it in draft.events if isinstance(it, LimitReserved) and it.granted]:
        left = []
        for waiter in _waiters(draft):
            if waiter.key == taken.key:
                left.append(waiter.key)
            elif taken.used + waiter.share.amount > waiter.share.maximum:
                left.append(waiter.key)
                draft.send(waiter.reply_to, AnswerRoom(waiter.key, waiter.share, "shrunk"))
        if left:
            draft.emit(WaitersChanged(None, tuple(left)))


def _would_fit(draft: Draft, command: AskRoom) -> bool:
    """The real rule reserves it in a copy of the session, which is then thrown away."""
    waiter = command.waiter
    reserve = Reserve(waiter.key, command.generation, waiter.reply_to, waiter.share)
    request = Request(draft.command, reserve, draft.by)
    scratch = Draft(draft.session.fork(), request, draft.now_ms, draft.rules)
    ANSWERS[Reserve](scratch, reserve)
    return any(isinstance(it, AnswerReserve) and it.granted for _, it in scratch.outgoing)


def _waiters(draft: Draft) -> tuple[Waiter, ...]:
    return row.waiters if (row := draft.session.find(Waiters)) else ()
