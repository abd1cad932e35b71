"""A worker answers with the facts: for a judgement, or once more before an attempt."""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.operations import doubts, edits, endings, pipeline
from remit.kernel.rules.shared import dispatch, forecasts
from remit.kernel.rules.shared.access import require_worker
from remit.kernel.state.rows import Op
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.forecasts import ForecastMade
from remit.schemas.intents import ReportFacts
from remit.schemas.operations import ApprovalsVoided, FactsFetched, FactsRechecked, Failed


@answers(ReportFacts)
def report_facts(draft: Draft, report: ReportFacts) -> None:
    require_worker(draft)
    op = draft.op(report.key)
    is_recheck = _awaits_recheck(draft, op) and report.round == op.facts_round + 1
    is_awaited = op.status == "fetching" and report.round == op.facts_round
    require(is_recheck or is_awaited, Refusal.STALE_REPORT)
    if report.respelt and not op.in_doubt:
        pipeline.respell(draft, op, report.respelt, draft.by.actor)
        return
    if report.outcome != "done":
        # Otherwise its timer asks again.
        if report.outcome == "refused" or (is_awaited and op.tries >= draft.tool(op).spec.attempts):
            endings.note_error_text(draft, op)
            _do_without(draft, op, report.value)
        return
    try:
        fingerprint = draft.opened.fingerprint(report.value)
    except RefusalError as why:
        _do_without(draft, op, draft.say(f"Its facts are unusable: {why}"))
        return
    if is_recheck and fingerprint == op.facts_fingerprint:
        _confirm(draft, op, report.round)
    elif op.in_doubt:  # the attempt in doubt was made on the old facts, and may have landed
        doubts.give_up(draft, op, "its facts have changed since")
    else:
        has_changed = draft.tool(op).spec.facts_schema and fingerprint != op.facts_fingerprint
        if op.approvals and has_changed:
            draft.emit(ApprovalsVoided(op.key))
        if is_recheck:
            draft.emit(FactsRechecked(op.key, report.round, changed=True))
        draft.emit(FactsFetched(op.key, report.value, fingerprint))
        if is_awaited and forecasts.is_wanted(draft, op):
            draft.emit(ForecastMade(op.key, report.forecast))
        pipeline.judge(draft, draft.op(op.key))


def _awaits_recheck(draft: Draft, op: Op) -> bool:
    """It has been offered to workers, so it is not backing off."""
    is_resend = op.status == "ambiguous" and doubts.may_resend(draft, op)
    return (op.status == "approved" or is_resend) and op.tries > 0 and draft.control.has_switched


def _confirm(draft: Draft, op: Op, number: int) -> None:
    draft.emit(FactsRechecked(op.key, number, changed=False))
    if not dispatch.needs_fresh_facts(
        draft, op := draft.op(op.key)
    ):  # a late report waits for the timer
        pipeline.carry_out(draft, op)


def _do_without(draft: Draft, op: Op, why: Payload) -> None:
    if op.in_doubt:
        doubts.give_up(draft, op, "its facts can no longer be fetched")
    elif not edits.take_back(draft, op, why):
        endings.end(draft, op, Failed(op.key, why))
