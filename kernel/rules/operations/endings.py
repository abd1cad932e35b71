"""The three ways out of an attempt: it happened, it will be tried again, or it never will."""

from typing import Literal

from remit.kernel import timing
from remit.kernel.drafting.draft import Draft
from remit.kernel.folds.settlements import settlement_of
from remit.kernel.rules.operations import acceptances, notes, reservations
from remit.kernel.rules.shared import notices
from remit.kernel.state.rows import Op
from remit.schemas.envelopes import Payload
from remit.schemas.model import Event
from remit.schemas.operations import (
    AttemptFailed,
    DuplicateDetected,
    Executed,
    Failed,
    UntrustedErrorSeen,
)


def succeed(
    draft: Draft,
    op: Op,
    attempt: int,
    result: Payload,
    noted: Payload | None,
    evidence: Literal["report", "probe", "human", "kernel"],
) -> None:
    """For an attempt that reached the receiver. If that finishes later, it is only accepted."""
    if evidence != "kernel" and acceptances.needs_confirming(draft, op):
        acceptances.accept(draft, op, attempt, result, noted, evidence)
        return
    if op.is_final and not op.is_notice:  # it had been recorded as not having happened
        draft.emit(DuplicateDetected(op.key, attempt))
        notices.notify(draft, op, "duplicate")
    draft.emit(
        Executed(
            key=op.key,
            tool=op.tool,
            attempt=attempt,
            result=settlement_of(draft.session, op.key).confirmed_result or result,
            evidence=evidence,
            notes=noted,
            untrusted=draft.tool(op).spec.untrusted,
        )
    )
    if noted:
        notes.take(draft, noted)


def retry(draft: Draft, op: Op, why: Payload, *, counted: bool = True, after_ms: int = 0) -> None:
    """For an attempt that certainly did not happen."""
    if counted and op.failures + 1 >= draft.tool(op).spec.attempts:
        end(draft, op, Failed(op.key, why))
        return
    # Uncounted attempts slow down too, or an overloaded worker would be given ever more of them.
    tries = max(op.failures, op.attempt - 1)
    wait_ms = timing.jitter(timing.back_off(timing.RETRY_MS, tries), op.key)
    due_ms = draft.now_ms + max(wait_ms, min(after_ms, timing.MAX_RETRY_AFTER_MS))
    draft.emit(AttemptFailed(op.key, op.attempt, why, due_ms, counted))


def end(draft: Draft, op: Op, ending: Event) -> None:
    """For an operation that certainly did not happen. Nothing else gives its limits back."""
    reservations.release(draft, op)
    draft.emit(ending)
    notices.answered(draft, op)
    op = draft.op(op.key)
    if op.undoes and op.status in ("failed", "bounced", "denied", "expired"):
        reason = f"The undo ended as {op.status}, so {op.undoes[:8]} still stands."
        notices.escalate(draft, op, "undo_failed", reason, None)


def note_error_text(draft: Draft, op: Op) -> None:
    """An untrusted tool's error can carry an outsider's words, just as its result can."""
    is_news = draft.tool(op).spec.untrusted and not draft.session.head.untrusted
    if is_news and draft.control.has_switched:
        draft.emit(UntrustedErrorSeen(op.key))
