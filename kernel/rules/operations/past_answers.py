"""A past answers. Once all have, the judgement or the lease that waited for them goes on."""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.operations import leases, pipeline
from remit.kernel.rules.shared.access import require_decider
from remit.kernel.state.past_rows import Consultation
from remit.schemas.past import AnswerConsult, PastAnswered


@answers(AnswerConsult)
def answer_consult(draft: Draft, answer: AnswerConsult) -> None:
    require_decider(draft)
    asked = draft.session.find(Consultation, answer.key)
    if not (asked and answer.round == asked.round and answer.session in asked.awaiting):
        return
    is_read = any(it.name and it.session == answer.session for it in asked.stakes)
    figures = answer.figures if is_read else None
    draft.emit(PastAnswered(answer.key, answer.session, figures, answer.must_wait))
    op, row = draft.op(answer.key), draft.session.get(Consultation, answer.key)
    if row.awaiting:
        return
    if asked.is_for_judgement and op.status == "proposed":
        pipeline.judge_as_read(draft, op)
    elif asked.lease_id:
        is_in_time = draft.now_ms <= (asked.due_ms or 0)
        if is_in_time and not row.must_wait:
            leases.lease_as_read(draft, op, asked.lease_id, asked.worker)
        else:  # the operation's own timer invites the workers again
            draft.decline(asked.lease_id)
