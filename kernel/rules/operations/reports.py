"""A worker says how an attempt ended.

A success counts from any attempt, however late. A negative counts only for the current one.
"""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.operations import (
    acceptances,
    doubts,
    endings,
    notes,
    pipeline,
    settlements,
    undo,
)
from remit.kernel.rules.shared import notices
from remit.kernel.rules.shared.access import require_operator, require_worker
from remit.kernel.state.rows import Op
from remit.schemas.errors import Refusal, require
from remit.schemas.intents import Dismiss, Report
from remit.schemas.operations import AttemptFailed, DuplicateDetected, DuplicateDismissed, Failed
from remit.schemas.sagas import LeftStanding
from remit.schemas.settlements import BounceDismissed


@answers(Report)
def report(draft: Draft, command: Report) -> None:
    require_worker(draft)
    op = draft.op(command.key)
    if command.outcome not in ("done", "unsent"):
        endings.note_error_text(draft, op)
    if op.safety == "read":
        _read(draft, op, command)
        return
    require(0 < command.attempt <= op.attempt, Refusal.STALE_REPORT, "it never had a lease")
    if command.outcome != "done":
        _negative(draft, op, command)
        return
    is_duplicate = op.status in ("accepted", "executed", "bounced") and _is_another(
        draft, op, command
    )
    if is_duplicate:
        draft.emit(DuplicateDetected(op.key, command.attempt))
        notices.notify(draft, op, "duplicate")
    if op.status not in ("executed", "bounced"):
        endings.succeed(draft, op, command.attempt, command.value, command.notes, "report")
        undo.after_receipt(draft, op)
    elif command.notes and (is_duplicate or (op.status == "executed" and not op.is_reported)):
        notes.take(draft, command.notes)  # a receipt from a human or a probe lacked the tool's


def _is_another(draft: Draft, op: Op, command: Report) -> bool:
    """Whether this success is a second effect, beside the one that is known."""
    return command.attempt not in op.landed and draft.tool(op).spec.receiver != "idempotent"


@answers(Dismiss)
def dismiss(draft: Draft, command: Dismiss) -> None:
    require_operator(draft)
    op = draft.op(command.key)
    stands = draft.control.has_switched and _has_left_a_write(draft, op)
    why = "it has no duplicate, bounce or standing write left to dismiss"
    require(op.has_incident or stands, Refusal.NO_INCIDENT, why)
    if stands:
        draft.emit(LeftStanding(op.key, draft.by.actor, command.note))
    if op.has_incident and op.status == "bounced":
        draft.emit(BounceDismissed(op.key, draft.by.actor, command.note))
    elif op.has_incident:
        draft.emit(DuplicateDismissed(op.key, draft.by.actor, command.note))


def _has_left_a_write(draft: Draft, op: Op) -> bool:
    """Not once a later undo has begun."""
    return op.needs_making_good and draft.op(op.undoes or op.key).undo in (None, op.key)


def _negative(draft: Draft, op: Op, command: Report) -> None:
    require(
        command.attempt == op.attempt and op.status in ("executing", "ambiguous"),
        Refusal.STALE_REPORT,
    )
    if acceptances.is_confirmed(draft, op):  # the receiver knows better than the tool
        settlements.conclude(draft, op)
    elif command.outcome == "unknown" or doubts.is_resend(op):
        if op.status == "executing":
            doubts.doubt(draft, op, command.value, command.retry_after_ms)
    else:
        _had_no_effect(draft, op, command, counted=command.outcome == "retry")


def _read(draft: Draft, op: Op, command: Report) -> None:
    """A read is safe to repeat, so an unknown outcome is simply tried again."""
    require(op.status == "approved", Refusal.STALE_REPORT)
    if command.outcome == "done":
        endings.succeed(draft, op, command.attempt, command.value, command.notes, "report")
        undo.after_receipt(draft, op)
        return
    require(command.attempt == op.failures + 1, Refusal.STALE_REPORT)
    _had_no_effect(draft, op, command, counted=True)


def _had_no_effect(draft: Draft, op: Op, command: Report, *, counted: bool) -> None:
    if command.outcome == "refused":
        endings.end(draft, op, Failed(op.key, command.value))
    elif command.respelt:
        # Counting a read's try gives the next order a new number, so this report cannot come twice.
        is_read = op.safety == "read"
        draft.emit(AttemptFailed(op.key, op.attempt, command.value, draft.now_ms, is_read))
        pipeline.respell(draft, draft.op(op.key), command.respelt, draft.by.actor)
    else:
        endings.retry(draft, op, command.value, counted=counted, after_ms=command.retry_after_ms)
