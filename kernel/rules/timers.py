"""Nothing waits for ever: what happens when an operation's timer is due."""

from remit.kernel.drafting.draft import TIMERS, Draft, answers, wakes
from remit.kernel.rules import dispatch, doubts, endings, notices, reservations
from remit.kernel.rules.access import require_decider
from remit.kernel.state.rows import Op
from remit.schemas.operations import Expired
from remit.schemas.partitions import Wake


@answers(Wake)
def wake(draft: Draft, command: Wake) -> None:
    require_decider(draft)
    row = draft.session.row(command.kind, command.key)
    if row and row.due_ms is not None and (row.due_ms <= draft.now_ms or row.awaits_worker):
        TIMERS[type(row)](draft, row)


@wakes(Op)
def _wake_operation(draft: Draft, op: Op) -> None:
    match op.status:
        case "fetching":
            dispatch.order_facts(draft, op, op.facts_round)
            dispatch.complain_of_no_worker(draft, draft.op(op.key))
        case "pending" if draft.now_ms >= op.expires_ms:
            endings.end(draft, op, Expired(op.key))
        case "pending":
            notices.remind(draft, op, "pending")
        case "reserving":
            reservations.request(draft, op, op.generation, op.holds)
        case "approved":
            dispatch.dispatch(draft, op)
            dispatch.complain_of_no_worker(draft, draft.op(op.key))
        case "executing":
            doubts.doubt(draft, op, draft.say("No report came by the deadline."))
        case "ambiguous":
            doubts.pursue(draft, op)
