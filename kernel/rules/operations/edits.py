"""An edit never ends a call. One that cannot go ahead is refused, and the call waits as it was.

Most are refused at once. But a worker fetches the facts of the new arguments later, and they too
may stop it.
"""

from remit.kernel.drafting.draft import Draft
from remit.kernel.rules.operations import judging
from remit.kernel.state.rows import Op
from remit.policy.cedar.policy import EVALUATION_ERROR, Judgement
from remit.schemas.edits import EditRefused
from remit.schemas.envelopes import Payload

_MAX_REASON_CHARS = 300


def why_forbidden(denial: Judgement) -> str:
    """Fit to log in the clear: a rule's reason is its author's, but an error may quote a value."""
    if denial.rule == EVALUATION_ERROR:
        return "Policy cannot judge the edited call."
    return f"Rule {denial.rule} forbids the edit. {denial.reason[:_MAX_REASON_CHARS]}".strip()


def take_back(draft: Draft, op: Op, why: Payload) -> bool:
    """Hold the call as it was before its edit. False if it has no edit that awaits judgement."""
    if not ((before := op.before_edit) and draft.control.has_switched):
        return False
    draft.emit(EditRefused(op.key, why, before.args, before.facts, before.is_edited))
    judgement = judging.judgement_on(draft, op := draft.op(op.key))
    if judgement.effect == "go":  # policy has changed, but a human did not want it as it was
        judgement = Judgement("hold", op.rule, roles=op.roles)
    judging.stop(draft, op, judgement)
    return True
