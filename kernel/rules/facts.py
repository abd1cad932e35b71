"""A worker answers with the facts."""

from remit.kernel.draft import Draft, answers
from remit.kernel.rules import endings, judging
from remit.kernel.rules.access import require_worker
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.intents import ReportFacts
from remit.schemas.operations import ApprovalsVoided, FactsFetched, Failed


@answers(ReportFacts)
def report_facts(draft: Draft, report: ReportFacts) -> None:
    require_worker(draft)
    op = draft.op(report.key)
    require(op.status == "fetching" and report.round == op.facts_round, Refusal.STALE_REPORT)
    if report.outcome != "done":
        # Otherwise its timer asks again.
        if report.outcome == "refused" or op.tries >= draft.tool(op).spec.attempts:
            endings.end(draft, op, Failed(op.key, report.value))
        return
    try:
        fingerprint = draft.opened.fingerprint(report.value)
    except RefusalError as why:
        endings.end(draft, op, Failed(op.key, draft.say(f"Its facts are unusable: {why}")))
        return
    if op.approvals and fingerprint != op.facts_fingerprint:
        draft.emit(ApprovalsVoided(op.key))
    draft.emit(FactsFetched(op.key, report.value, fingerprint))
    judging.judge(draft, draft.op(op.key))
