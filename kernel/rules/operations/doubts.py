"""An attempt of unknown fate, and how each kind of receiver lets Remit settle it."""

from remit.kernel import timing
from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.operations import endings, notes, pipeline, undo
from remit.kernel.rules.shared import dispatch, notices
from remit.kernel.rules.shared.access import require_operator, require_worker
from remit.kernel.state.rows import Op
from remit.schemas import orders
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.intents import ReportProbe, Resolve
from remit.schemas.operations import BecameAmbiguous, Failed, ProbeAnswered, ProbeOrdered, Resolved


def settled_at(draft: Draft, op: Op) -> int:
    """When the current attempt can no longer land."""
    return op.deadline_ms + draft.tool(op).spec.settle_ms + timing.CLOCK_SKEW_MS


def proves_absence(draft: Draft, op: Op, issued_ms: int) -> bool:
    """A fence bars the attempt before it looks. A plain look-up must wait the attempt out."""
    return draft.tool(op).spec.receiver == "fence" or issued_ms >= settled_at(draft, op)


def is_resend(op: Op) -> bool:
    """Whether an attempt before the current one may also have happened."""
    return op.in_doubt and op.attempt > op.doubted_attempt


def may_resend(draft: Draft, op: Op) -> bool:
    """Only while the receiver is sure to remember the key when the resend lands."""
    spec = draft.tool(op).spec
    if spec.receiver != "idempotent" or op.escalated:
        return False
    lands_by = dispatch.deadline(draft, op) + spec.settle_ms + timing.CLOCK_SKEW_MS
    remembered = spec.window_ms is None or lands_by <= op.doubted_since_ms + spec.window_ms
    return remembered and op.attempt - op.doubted_attempt + 1 < spec.attempts


def doubt(draft: Draft, op: Op, reason: Payload, after_ms: int = 0) -> None:
    """`after_ms` is how long the receiver has asked to be left alone."""
    first = not op.in_doubt
    wait_ms = timing.back_off(timing.RETRY_MS, 0 if first else op.attempt - op.doubted_attempt)
    asked_ms = min(after_ms, timing.MAX_RETRY_AFTER_MS)
    due_ms = draft.now_ms + max(timing.jitter(wait_ms, op.key), asked_ms)
    draft.emit(BecameAmbiguous(op.key, op.attempt, reason, due_ms))
    op = draft.op(op.key)
    if first:
        notices.notify(draft, op, "ambiguous")
    if draft.tool(op).spec.receiver != "idempotent":  # a resend backs off first
        pursue(draft, op)


def pursue(draft: Draft, op: Op) -> None:
    """Take the next step to find out whether the attempt happened: probe, resend or escalate."""
    match draft.tool(op).spec.receiver:
        case "fence" | "lookup":
            _probe(draft, op)
        case _ if op.escalated:
            notices.remind(draft, op, "escalated")
        case "idempotent" if may_resend(draft, op):
            pipeline.carry_out(draft, op)
            if op.tries >= timing.MAX_ORDERS and not dispatch.is_halted(draft, op):
                give_up(draft, op, "no worker has sent it again")
        case "idempotent":
            give_up(draft, op, "it cannot safely be sent again")
        case "none":
            give_up(draft, op, "the tool has no probe")


def _probe(draft: Draft, op: Op) -> None:
    conclusive = proves_absence(draft, op, draft.now_ms)
    due_ms = draft.now_ms + timing.back_off(2 * timing.RETRY_MS, op.tries)
    if not conclusive:
        wait_ms = max(timing.REISSUE_MS, draft.now_ms - op.deadline_ms)  # so the waits double
        due_ms = min(settled_at(draft, op), draft.now_ms + wait_ms)
    draft.emit(ProbeOrdered(op.key, op.attempt, conclusive, draft.reissue_at(op, due_ms)))
    draft.order(orders.Probe, op, dispatch.deadline(draft, op), attempt=op.attempt)
    if op.escalated:
        notices.remind(draft, op, "escalated")
    elif op.tries >= timing.MAX_ORDERS:
        give_up(draft, op, f"{op.tries} probes could not tell")


def give_up(draft: Draft, op: Op, why: str) -> None:
    if op.is_notice:
        endings.end(draft, op, Failed(op.key, draft.say("The notice may not have arrived.")))
        return
    reason = f"attempt {op.attempt} has an unknown outcome, and {why}"
    notices.escalate(draft, op, "ambiguous", reason, notices.next_reminder(draft))


@answers(ReportProbe)
def report_probe(draft: Draft, report: ReportProbe) -> None:
    require_worker(draft)
    op = draft.op(report.key)
    require(0 < report.attempt <= op.attempt and op.status != "bounced", Refusal.STALE_REPORT)
    if op.status == "executed":  # a human may have been quicker, and a human leaves no notes
        has_notes = report.outcome == "found" and not op.is_reported
        if not (has_notes and report.notes):
            raise RefusalError(Refusal.STALE_REPORT)
        notes.take(draft, report.notes)
        return
    if report.outcome == "found":
        # Whose write it saw is unknown. Taking the latest makes an earlier success an incident.
        endings.succeed(draft, op, op.attempt, report.value, report.notes, "probe")
        undo.after_receipt(draft, op)
        return
    require(op.status == "ambiguous" and report.attempt == op.attempt, Refusal.STALE_REPORT)
    if report.outcome == "absent" and proves_absence(draft, op, report.issued_ms):
        endings.retry(draft, op, report.value)
    else:
        draft.emit(ProbeAnswered(op.key, report.attempt, report.outcome, report.value))


@answers(Resolve)
def resolve(draft: Draft, command: Resolve) -> None:
    require_operator(draft)
    op = draft.op(command.key)
    require(op.status == "ambiguous", Refusal.NOT_AMBIGUOUS, f"it is {op.status}")
    require(command.attempt == op.attempt, Refusal.CHANGED_SINCE_SHOWN)
    # The human looked before sending, however long the command then took to arrive.
    wait_ms = settled_at(draft, op) - min(draft.now_ms, draft.command.source_ms)
    require(
        command.happened or wait_ms <= 0,
        Refusal.MAY_STILL_LAND,
        f"attempt {op.attempt} can land for another {-(-wait_ms // 1000)} s; look again then",
    )
    draft.emit(Resolved(op.key, op.attempt, command.happened, draft.by.actor))
    reason = draft.say(f"{draft.by.actor} found that it did not happen.")
    if command.happened:
        endings.succeed(draft, op, op.attempt, _result(draft, op, command.result), None, "human")
        undo.after_receipt(draft, op)
    elif command.retry:
        endings.retry(draft, op, reason, counted=False)
    else:
        endings.end(draft, op, Failed(op.key, reason))


def _result(draft: Draft, op: Op, given: Payload | None) -> Payload:
    if not draft.control.has_switched:
        return given or draft.wrap(None)
    results = draft.tool(op).results
    results.check(draft.opened.value(given) if given else results.blank)
    return given or draft.wrap(results.blank)
