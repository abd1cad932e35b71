"""A worker asks for a lease on an attempt. A write follows, so everything is checked again."""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.operations import (
    consulting,
    doubts,
    judging,
    pipeline,
    reservations,
    stakes,
    upcasting,
)
from remit.kernel.rules.shared import dispatch
from remit.kernel.rules.shared.access import require_worker
from remit.kernel.state.rows import Op
from remit.policy.cedar.policy import Judgement
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.intents import RequestLease


@answers(RequestLease)
def request_lease(draft: Draft, command: RequestLease) -> None:
    require_worker(draft)
    op, lease_id = draft.op(command.key), command.claim
    require(command.tool_version == op.tool_version, Refusal.WRONG_TOOL_VERSION)
    _require_leasable(draft, op)
    if not _is_up_to_date(draft, op, lease_id):
        return
    if not stakes.has_any(draft.control, op):
        _judge(draft, op, lease_id, draft.by.actor)
    elif denial := consulting.ask_for_lease(draft, op, lease_id):
        _stop(draft, op, lease_id, denial)


def lease_as_read(draft: Draft, op: Op, lease_id: str, worker: str) -> None:
    """Its pasts have answered, and anything else may have changed meanwhile."""
    try:
        _require_leasable(draft, op)
    except RefusalError:
        draft.decline(lease_id)
        return
    if _is_up_to_date(draft, op, lease_id):
        _judge(draft, op, lease_id, worker)


def _require_leasable(draft: Draft, op: Op) -> None:
    is_resend = op.status == "ambiguous" and doubts.may_resend(draft, op)
    require(op.status == "approved" or is_resend, Refusal.NOT_CLAIMABLE, f"it is {op.status}")
    require(op.safety != "read", Refusal.NOT_CLAIMABLE, "a read needs no lease")
    require(op.tries, Refusal.NOT_CLAIMABLE, "it is backing off")
    require(not dispatch.is_halted(draft, op), Refusal.HALTED)


def _is_up_to_date(draft: Draft, op: Op, lease_id: str) -> bool:
    """If its version or its facts are not, that is set going, and the worker is declined."""
    if upcasting.up_to_date(draft, op) is not op:
        dispatch.hint(draft, draft.op(op.key))
    elif dispatch.needs_fresh_facts(draft, op):
        # The order names the lease id, so its worker fetches them and asks again in one turn.
        dispatch.order_recheck(draft, op, lease_id)
    else:
        return True
    draft.decline(lease_id)
    return False


def _judge(draft: Draft, op: Op, lease_id: str, worker: str) -> None:
    judgement = None if op.is_notice else judging.judgement_on(draft, op)
    if judgement and judgement.effect != "go":
        _stop(draft, op, lease_id, judgement)
    elif judgement and reservations.lacks_a_share(draft, op):
        draft.decline(lease_id)
        pipeline.reserve(draft, op)
    else:
        dispatch.give_lease(draft, op, lease_id, worker)


def _stop(draft: Draft, op: Op, lease_id: str, judgement: Judgement) -> None:
    draft.decline(lease_id)
    if op.status == "ambiguous":
        doubts.give_up(draft, op, f"policy no longer permits a resend ({judgement.rule})")
    else:
        judging.stop(draft, op, judgement)
