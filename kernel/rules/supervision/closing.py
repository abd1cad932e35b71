"""A session closes, on an operator's word or once it is idle, and then takes no new work."""

from remit.kernel.drafting.draft import Draft, answers, wakes
from remit.kernel.folds.closing import Idle
from remit.kernel.rules.shared.access import require_operator
from remit.kernel.state.rows import Op
from remit.schemas.closing import (
    CloseSession,
    ClosingScheduled,
    ExpireSession,
    SessionClosed,
    SessionExpired,
)
from remit.schemas.erasure import Erase
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.intents import Dismiss
from remit.schemas.keys import ROOT
from remit.schemas.model import Intent
from remit.schemas.partitions import Describe
from remit.schemas.past import Backfill
from remit.schemas.personal import DescribeCall
from remit.schemas.settlements import Settle

# A client asks the last two before it sends a reason or a note, to know how to encrypt it.
_STILL_ANSWERED = (CloseSession, Erase, Settle, Dismiss, Backfill, Describe, DescribeCall)


def guard(draft: Draft, intent: Intent) -> None:
    """Comes before every rule. Remit's own processes may still bring news of a write."""
    if draft.session.head.is_closed and draft.by.kind != "system":
        require(
            isinstance(intent, _STILL_ANSWERED),
            Refusal.SESSION_CLOSED,
            "the session is closed, so nothing was done; new work needs a new session",
        )


@answers(CloseSession)
def close_session(draft: Draft, _: CloseSession) -> None:
    require_operator(draft)
    require(draft.session.head.owner, Refusal.UNKNOWN_TASK, "no task has run in this session")
    if draft.session.head.is_closed:
        return
    if work := _open_work(draft):
        raise RefusalError(Refusal.SESSION_BUSY, f"{work} is still open")
    draft.emit(SessionClosed(draft.by.actor))


@answers(ExpireSession)
def expire_session(draft: Draft, _: ExpireSession) -> None:
    require(draft.by.actor == ROOT, Refusal.ROLE_NOT_GRANTED, "it takes the root secret")
    head = draft.session.head
    require(head.is_closed, Refusal.SESSION_BUSY, "it is not closed")
    if work := _open_work(draft):
        raise RefusalError(Refusal.SESSION_BUSY, f"{work} is still open")
    if not head.has_expired:
        draft.emit(SessionExpired())


def keep_time(draft: Draft) -> None:
    """Comes after every rule. The timer is set once, and not moved with each command."""
    if idle_ms := _close_after_ms(draft):
        session = draft.session
        if session.head.owner and not (session.head.is_closed or session.find(Idle)):
            _look_again(draft, draft.now_ms, idle_ms)


@wakes(Idle)
def _close_if_idle(draft: Draft, idle: Idle) -> None:
    chain = draft.session.chain
    active_ms = idle.active_ms if chain.sequence == idle.sequence else chain.at_ms
    if not (idle_ms := _close_after_ms(draft)):
        draft.emit(ClosingScheduled(active_ms, None))
    elif draft.now_ms < active_ms + idle_ms:
        _look_again(draft, active_ms, idle_ms)
    elif _open_work(draft):
        _look_again(draft, draft.now_ms, idle_ms)
    else:
        draft.emit(SessionClosed(draft.by.actor))


def _look_again(draft: Draft, active_ms: int, idle_ms: int) -> None:
    """A tenth more than needed, so that a short session closes at the first look."""
    draft.emit(ClosingScheduled(active_ms, active_ms + idle_ms + idle_ms // 10))


def _close_after_ms(draft: Draft) -> int | None:
    return applied.close_after_ms if (applied := draft.control.applied) else None


def _open_work(draft: Draft) -> str | None:
    """Whatever has not ended has a timer."""
    for kind, key in draft.session.timers():
        if kind == Op.kind:
            return f"step {draft.op(key).name}"
        if kind != Idle.kind:
            return "a task, a schedule or a limit's release"
    return None
