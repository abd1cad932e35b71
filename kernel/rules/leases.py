"""A worker claims an attempt. This is the last word before a write, so all is checked again."""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules import dispatch, doubts, judging, pipeline, reservations
from remit.kernel.rules.access import require_worker
from remit.schemas.errors import Refusal, require
from remit.schemas.intents import RequestLease


@answers(RequestLease)
def claim(draft: Draft, command: RequestLease) -> None:
    require_worker(draft)
    op = draft.op(command.key)
    require(command.tool_version == op.tool_version, Refusal.WRONG_TOOL_VERSION)
    is_resend = op.status == "ambiguous" and doubts.may_resend(draft, op)
    require(op.status == "approved" or is_resend, Refusal.NOT_CLAIMABLE, f"it is {op.status}")
    require(op.safety != "read", Refusal.NOT_CLAIMABLE, "a read needs no claim")
    require(op.tries, Refusal.NOT_CLAIMABLE, "it is backing off")
    require(not dispatch.is_halted(draft, op), Refusal.HALTED)

    if dispatch.needs_fresh_facts(draft, op):
        # The order names the claim, so that its worker fetches them and claims again in one turn.
        dispatch.order_recheck(draft, op, claim=command.claim)
        draft.decline(command.claim)
        return
    verdict = None if op.is_notice else judging.verdict_on(draft, op)
    if verdict is None or (verdict.effect == "go" and not reservations.lacks_a_hold(draft, op)):
        dispatch.grant(draft, op, command.claim, draft.by.actor)
        return
    draft.decline(command.claim)
    if verdict.effect == "go":
        pipeline.reserve(draft, op)
    elif is_resend:
        doubts.give_up(draft, op, f"policy no longer permits a resend ({verdict.rule})")
    else:
        judging.stop(draft, op, verdict)
