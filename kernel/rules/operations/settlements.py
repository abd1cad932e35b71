"""The receiver confirms or bounces a write. Its word may come twice, out of order, or early.

A bounce beats a confirmation in either order, so the outcome does not depend on which came first.
"""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.folds.settlements import settlement_of
from remit.kernel.rules.operations import endings, undo
from remit.kernel.rules.shared import dispatch, notices
from remit.kernel.rules.shared.access import require_operator, require_worker
from remit.kernel.state.rows import UNSENT, Op
from remit.schemas import orders
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, require
from remit.schemas.keys import DECIDER
from remit.schemas.operations import DuplicateDetected, Failed, Withdrawn
from remit.schemas.settlements import (
    Accepted,
    Bounced,
    Confirmed,
    ReportSettlement,
    Settle,
    Source,
)


@answers(ReportSettlement)
def report_settlement(draft: Draft, report: ReportSettlement) -> None:
    require_worker(draft)
    op = draft.op(report.key)
    require(
        draft.control.lineage.heir("tool", op.tool, report.tools) and _finishes_later(draft, op),
        Refusal.NOT_ACCEPTED,
        f"it is a call of {op.tool}, which this {report.source} does not settle",
    )
    require(op.attempt, Refusal.NOT_ACCEPTED, f"it is {op.status}, and was never sent")
    if report.outcome == "confirmed":
        _confirm(draft, op, report.source, report.value)
    else:
        _bounce(draft, op, report.source, report.value)
        if report.value and op.status != draft.op(op.key).status:
            endings.note_error_text(draft, op)


@answers(Settle)
def settle(draft: Draft, command: Settle) -> None:
    require_operator(draft)
    op = draft.op(command.key)
    if op.status == "executed" and command.outcome == "bounced" and _finishes_later(draft, op):
        require(
            command.after_success,
            Refusal.CHANGED_SINCE_SHOWN,
            "it has been confirmed; if it came back even so, say that it bounced after success",
        )
    else:
        require(op.status == "accepted", Refusal.NOT_ACCEPTED, f"it is {op.status}")
    if command.outcome == "bounced":
        _bounce(draft, op, "human", command.value)
    else:
        _confirm(draft, op, "human", command.value)


def _finishes_later(draft: Draft, op: Op) -> bool:
    was_accepted = settlement_of(draft.session, op.key).accepted_ms
    return bool(was_accepted or draft.tool(op).spec.confirm_ms)


def _confirm(draft: Draft, op: Op, source: Source, result: Payload | None) -> None:
    row = settlement_of(draft.session, op.key)
    if row.bounced_by == "human" and not row.confirmed_by:
        # Its limits were given back on a human's word, so it may have been made again.
        draft.emit(Confirmed(op.key, source, draft.by.actor, result))
        draft.emit(DuplicateDetected(op.key, op.attempt))
        notices.notify(draft, op, "duplicate")
    if row.confirmed_by or op.status in ("executed", "bounced"):
        return
    if result:
        draft.tool(op).results.check(draft.opened.value(result))
    draft.emit(Confirmed(op.key, source, draft.by.actor, result))
    if op.status != "executing":  # or the tool is about to give its result and its notes
        conclude(draft, op)


def conclude(draft: Draft, op: Op) -> None:
    """Give a confirmed write its receipt. If no result is known, its probe gets one try first."""
    row, receiver = settlement_of(draft.session, op.key), draft.tool(op).spec.receiver
    if not (row.accepted_ms or op.is_final) and receiver in ("fence", "lookup"):
        due_ms = dispatch.deadline(draft, op)
        draft.emit(
            Accepted(
                key=op.key,
                attempt=op.attempt,
                result=None,
                notes=None,
                evidence="callback",
                expires_ms=due_ms,
                due_ms=due_ms,
            )
        )
        draft.order(orders.Probe, op, due_ms, attempt=op.attempt)
        return
    attempt = op.landed[0] if op.landed else op.attempt
    result = row.result or draft.opened.wrap(draft.tool(op).results.blank, None)
    # An older reader knows no other evidence, and `Confirmed` has just said whose word it was.
    if row.evidence == "report":
        endings.succeed(draft, op, attempt, result, row.notes, "report")
    else:
        by_hand = row.confirmed_by == "human"
        endings.succeed(draft, op, attempt, result, row.notes, "human" if by_hand else "probe")
    undo.after_receipt(draft, op)


def _bounce(draft: Draft, op: Op, source: Source, reason: Payload | None) -> None:
    after_success = op.status == "executed"
    if op.is_final and not after_success:
        return  # it has bounced already, or had been given up, so its limits are free
    reason = reason or draft.say("The receiver gave no reason.")
    draft.emit(
        Bounced(
            key=op.key,
            tool=op.tool,
            source=source,
            by=draft.by.actor,
            reason=reason,
            after_success=after_success,
        )
    )
    endings.end(draft, op, Failed(op.key, reason))
    if op.undo and (reversal := draft.op(op.undo)).status in UNSENT:  # nothing is left to reverse
        endings.end(draft, reversal, Withdrawn(reversal.key, DECIDER))
    if after_success:  # its agent was told that it was done, and may be long gone
        notices.notify(draft, op, "bounced")
