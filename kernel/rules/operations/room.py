"""Nobody is asked to approve what a limit already rules out.

A held call takes no share, since it may wait for days. It only asks whether one would fit: before
its first approver is told, with each reminder, and whenever a limit says that its room has shrunk.
"""

from remit.kernel import timing
from remit.kernel.drafting.draft import Draft
from remit.kernel.rules.operations import reservations
from remit.kernel.rules.shared import notices
from remit.kernel.state.rows import Op, Releasing, row_key
from remit.policy.contracts.cedar_types import Misfit
from remit.schemas.errors import RefusalError
from remit.schemas.limits import LimitShare
from remit.schemas.room import AskRoom, RoomAsked, Waiter


def ask_first(draft: Draft, op: Op) -> bool:
    """Make the call wait for its limits' answers. False if there is nothing to ask."""
    if shares := ask(draft, op):
        due_ms = draft.now_ms + timing.back_off(timing.REISSUE_MS, op.tries)
        draft.emit(RoomAsked(op.key, tuple(share.session for share in shares), due_ms))
    return bool(shares)


def ask(draft: Draft, op: Op) -> list[LimitShare]:
    until_ms = notices.next_reminder(draft) + timing.MAX_BACK_OFF_MS
    for share in (shares := wanted(draft, op)):
        waiter = Waiter(op.key, draft.session.name, share, until_ms)
        draft.send(share.session, AskRoom(waiter, op.generation + 1))
    return shares


def wanted(draft: Draft, op: Op) -> list[LimitShare]:
    """None while a limit may still count a share of its own, which would be held against it."""
    releases = (row_key(op.key, number + 1) for number in range(op.generation))
    has_share = op.shares or any(draft.session.find(Releasing, key) for key in releases)
    if has_share or not draft.control.has_switched:
        return []
    try:
        limits = draft.tool(op).spec.limits
        return [share for limit in limits for share in reservations.shares_for(draft, op, limit)]
    except (Misfit, RefusalError):  # an approver may mend the amount; reserving checks it again
        return []
