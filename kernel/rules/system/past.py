"""The session of one value's past. It puts every call that reads or enters it in one order.

A call that reads it reserves for one attempt. A call that enters it after that waits until the
attempt has ended, and one that entered before is in the reading. So neither slips past the other.
"""

from decimal import Decimal
from functools import reduce
from itertools import takewhile

from remit.kernel.drafting import bounds
from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.folds.past import EXACT, is_open
from remit.kernel.rules.shared.access import require_decider
from remit.kernel.state.past_rows import Book, Mark
from remit.schemas import past as m

MAX_OPEN = 1_000


@answers(m.Consult)
def consult(draft: Draft, command: m.Consult) -> None:
    require_decider(draft)
    key, stake, session = command.key, command.stake, draft.session
    last_round = mark.round if (mark := session.find(Mark, key)) else 0
    if command.round < last_round:
        return
    is_refused = command.is_unsent and is_open(stake, draft.now_ms) and _is_full(draft, key)
    only_looks = command.round == 1 and stake.standing == "absent" and not stake.reserved_until_ms
    if command.round > last_round and not (is_refused or only_looks):
        draft.emit(m.PastRecorded(key, command.round, stake))
    book = session.find(Book) or Book()
    draft.work += (len(book.open) + len(book.slots)) * bounds.ROW_WORK // 10
    earlier = [it for _, it in takewhile(lambda it: it[0] != key, book.open)]
    later = [it for _, it in book.open[len(earlier) + 1 :]]
    must_wait = is_refused or any(_holds_up(it, stake, draft.now_ms) for it in earlier)
    # A later call that read this past has counted this one, and two must not deny each other.
    others = earlier + [it for it in later if not (it.reads and stake.enters)]
    figures = _figures(book, others, stake, draft.now_ms)
    answer = m.AnswerConsult(key, command.round, session.name, figures, must_wait)
    draft.send(command.reply_to, answer)


def _is_full(draft: Draft, key: str) -> bool:
    stakes = dict(book.open) if (book := draft.session.find(Book)) else {}
    still_open = sum(is_open(it, draft.now_ms) for it in stakes.values())
    return key not in stakes and still_open >= MAX_OPEN


def _holds_up(earlier: m.Stake, stake: m.Stake, now_ms: int) -> bool:
    """Unless this call's own policy takes the earlier one into account."""
    is_counted = earlier.enters and stake.reads
    return stake.enters and earlier.reserved_until_ms > now_ms and not is_counted


def _figures(book: Book, others: list[m.Stake], stake: m.Stake, now_ms: int) -> m.Figures:
    opens_ms = -1 if stake.within_ms is None else now_ms - stake.within_ms
    slots = [slot for slot in book.slots if slot.at_ms > opens_ms]
    flying = [Decimal(it.amount) for it in others if it.standing == "in_flight"]
    return m.Figures(
        count=len(flying) + sum(slot.calls for slot in slots),
        sum=f"{reduce(EXACT.add, flying + [slot.amount for slot in slots], Decimal()):f}",
        in_flight=len(flying),
        last_ms=now_ms if flying else max((slot.at_ms for slot in slots), default=None),
    )
