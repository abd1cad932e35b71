"""A worker asks for a lease on an attempt. A write follows, so everything is checked again."""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.operations import doubts, judging, pipeline, reservations
from remit.kernel.rules.shared import dispatch
from remit.kernel.rules.shared.access import require_worker
from remit.schemas.errors import Refusal, require
from remit.schemas.intents import RequestLease


@answers(RequestLease)
def request_lease(draft: Draft, command: RequestLease) -> None:
    require_worker(draft)
    op = draft.op(command.key)
    require(command.tool_version == op.tool_version, Refusal.WRONG_TOOL_VERSION)
    is_resend = op.status == "ambiguous" and doubts.may_resend(draft, op)
    require(op.status == "approved" or is_resend, Refusal.NOT_CLAIMABLE, f"it is {op.status}")
    require(op.safety != "read", Refusal.NOT_CLAIMABLE, "a read needs no claim")
    require(op.tries, Refusal.NOT_CLAIMABLE, "it is backing off")
    require(not dispatch.is_halted(draft, op), Refusal.HALTED)

    if dispatch.needs_fresh_facts(draft, op):
        # The order names the lease id, so its worker fetches them and asks again in one turn.
        dispatch.order_recheck(draft, op, command.claim)
        draft.decline(command.claim)
        return
    judgement = None if op.is_notice else judging.judgement_on(draft, op)
    if judgement is None or (
        judgement.effect == "go" and not reservations.lacks_a_share(draft, op)
    ):
        dispatch.give_lease(draft, op, command.claim, draft.by.actor)
        return
    draft.decline(command.claim)
    if judgement.effect == "go":
        pipeline.reserve(draft, op)
    elif is_resend:
        doubts.give_up(draft, op, f"policy no longer permits a resend ({judgement.rule})")
    else:
        judging.stop(draft, op, judgement)
