"""A write that its receiver has accepted waits: it is polled, and at its deadline a human asked."""

from typing import Literal

from remit.kernel import timing
from remit.kernel.drafting.bounds import bare
from remit.kernel.drafting.draft import Draft
from remit.kernel.folds.settlements import settlement_of
from remit.kernel.rules.shared import dispatch, notices
from remit.kernel.state.rows import Op
from remit.schemas import orders
from remit.schemas.codec import pack
from remit.schemas.envelopes import Payload
from remit.schemas.operations import DuplicateDetected
from remit.schemas.settlements import Accepted, BecameOverdue, PollBrief, PollOrdered

FIRST_POLL_MS = 2_000
# Whose word on the result and the notes replaces whose, if it comes later.
_TRUST = ("callback", "human", "probe", "report")


def is_confirmed(draft: Draft, op: Op) -> bool:
    return settlement_of(draft.session, op.key).confirmed_by is not None


def needs_confirming(draft: Draft, op: Op) -> bool:
    """One that was accepted goes on waiting, whatever a later release says of its tool."""
    finishes_later = op.status == "accepted" or draft.tool(op).spec.confirm_ms is not None
    return finishes_later and not is_confirmed(draft, op)


def accept(
    draft: Draft,
    op: Op,
    attempt: int,
    result: Payload,
    noted: Payload | None,
    evidence: Literal["report", "probe", "human"],
) -> None:
    """The result and the notes are kept for the receipt, which only a confirmation gives."""
    if op.is_final:  # it had been recorded as not having happened, and its limits are given back
        if attempt not in op.landed:
            draft.emit(DuplicateDetected(op.key, attempt))
            notices.notify(draft, op, "duplicate")
        return
    if op.status != "accepted":
        expires_ms = draft.now_ms + (draft.tool(op).spec.confirm_ms or 0)
        due_ms = _next_due(draft, op, draft.now_ms, expires_ms)
    elif _TRUST.index(evidence) > _TRUST.index(settlement_of(draft.session, op.key).evidence):
        attempt, expires_ms, due_ms = op.landed[0], op.expires_ms, op.due_ms or op.expires_ms
    else:
        return
    draft.emit(
        Accepted(
            key=op.key,
            attempt=attempt,
            result=result,
            notes=noted,
            evidence=evidence,
            expires_ms=expires_ms,
            due_ms=due_ms,
        )
    )


def wake(draft: Draft, op: Op) -> None:
    """Past its deadline it is still polled, with each reminder."""
    row = settlement_of(draft.session, op.key)
    if op.escalated:
        notices.remind(draft, op, "overdue")
    elif draft.now_ms >= op.expires_ms:
        draft.emit(BecameOverdue(op.key, notices.next_reminder(draft)))
        notices.notify(draft, draft.op(op.key), "overdue")
    else:
        draft.emit(PollOrdered(op.key, _next_due(draft, op, row.accepted_ms, op.expires_ms)))
    if draft.tool(op).spec.poll_ms:
        brief = pack(PollBrief(row.result and bare(row.result)))
        draft.order(orders.Poll, op, dispatch.deadline(draft, op), attempt=op.attempt, brief=brief)


def _next_due(draft: Draft, op: Op, accepted_ms: int, expires_ms: int) -> int:
    """Each wait is as long as all before it, so a quick receiver is seen soon."""
    if not (longest_ms := draft.tool(op).spec.poll_ms):
        return expires_ms
    wait_ms = timing.jitter(max(FIRST_POLL_MS, draft.now_ms - accepted_ms), op.key)
    return min(draft.now_ms + min(wait_ms, longest_ms), expires_ms)
