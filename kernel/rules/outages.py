"""Work that needs the blob store waits for it, on a timer, and a human hears if that is long."""

from remit.kernel import timing
from remit.kernel.drafting.draft import Draft, Request, wakes
from remit.kernel.drafting.opened import Unreadable
from remit.kernel.evolve import folds
from remit.kernel.rules import notices, undo
from remit.kernel.state.rows import Op
from remit.kernel.state.session import Row, Session
from remit.schemas.outages import UndoPutOff
from remit.schemas.partitions import Snoozed, Wake

_LONG_WAIT = "It waits for the blob store, which is away or lacks its key or its data."


class WaitingUndo(Row, frozen=True, kw_only=True):
    """Under the key of the undo that came before it."""


def snooze(draft: Draft, wake: Wake, code: str) -> None:
    """For a timer whose work could not be read."""
    op = draft.session.find(Op, wake.key) if wake.kind == Op.kind else None
    wait_ms = timing.back_off(timing.REISSUE_MS, op.tries if op else 1)
    due_ms = draft.now_ms + min(wait_ms, timing.MAX_OUTAGE_BACK_OFF_MS)
    draft.emit(Snoozed(wake.kind, wake.key, code, due_ms))
    if op and op.tries >= timing.MAX_ORDERS and not op.escalated:
        notices.escalate(draft, op, "no_worker", _LONG_WAIT, due_ms)


def go_on_undoing(draft: Draft, finished: Op) -> None:
    """Tried on a copy first, so that what the next undo cannot read does not cost a receipt."""
    request = Request(draft.command, Wake(Op.kind, finished.key), draft.by)
    try:
        undo.go_on(Draft(draft.session.fork(), request, draft.now_ms, draft.rules), finished)
    except Unreadable:
        if not draft.control.has_switched:
            raise
        draft.emit(UndoPutOff(finished.key, draft.now_ms + timing.REISSUE_MS))
    else:
        undo.go_on(draft, finished)


@wakes(WaitingUndo)
def _wake_undo(draft: Draft, waiting: WaitingUndo) -> None:
    draft.emit(UndoPutOff(waiting.key, None))
    undo.go_on(draft, draft.op(waiting.key))


@folds(UndoPutOff)
def _undo_put_off(session: Session, event: UndoPutOff) -> None:
    if event.due_ms is None:
        session.drop(session.get(WaitingUndo, event.key))
    else:
        session.put(WaitingUndo(key=event.key, due_ms=event.due_ms))
