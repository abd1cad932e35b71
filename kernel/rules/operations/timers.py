"""What happens when a timer is due. Every open operation has one, so none waits for ever."""

from contextlib import suppress
from typing import assert_never

from remit.kernel import timing
from remit.kernel.drafting.draft import TIMERS, Draft, answers, wakes
from remit.kernel.drafting.opened import Unreadable
from remit.kernel.rules.operations import (
    acceptances,
    doubts,
    endings,
    pipeline,
    reservations,
    room,
    room_answers,
    routing,
    settlements,
    upcasting,
)
from remit.kernel.rules.shared import dispatch, notices
from remit.kernel.rules.shared.access import require_decider
from remit.kernel.state.rows import Op
from remit.schemas.operations import Expired
from remit.schemas.partitions import Snoozed, Wake

_LONG_WAIT = "It waits for the blob store, which is away or lacks its key or its data."


@answers(Wake)
def wake(draft: Draft, command: Wake) -> None:
    require_decider(draft)
    row = draft.session.row(command.kind, command.key)
    if row and row.due_ms is not None and (row.due_ms <= draft.now_ms or row.awaits_worker):
        TIMERS[type(row)](draft, row)


@wakes(Op)
def _wake_operation(draft: Draft, op: Op) -> None:
    op = upcasting.up_to_date(draft, op)
    match op.status:
        case "fetching":
            dispatch.order_facts(draft, op, op.facts_round)
            _escalate_if_no_worker(draft, draft.op(op.key))
        case "pending" if draft.now_ms >= op.expires_ms:
            endings.end(draft, op, Expired(op.key))
        case "pending":
            _remind_approvers(draft, op)
        case "waiting":  # it is woken early whenever the policy may have changed
            is_due = (op.due_ms or 0) <= draft.now_ms
            if is_due or draft.control.policy_for(draft.session.name).version != op.waits_under:
                pipeline.consider(draft, op)
        case "reserving" if op.room_awaited:
            room_answers.ask_again(draft, op)
        case "reserving":
            reservations.request(draft, op, op.generation, op.shares)
        case "approved":
            pipeline.carry_out(draft, op)
            _escalate_if_no_worker(draft, draft.op(op.key))
        case "executing" | "accepted" if acceptances.is_confirmed(draft, op):
            settlements.conclude(draft, op)
        case "accepted":
            acceptances.wake(draft, op)
        case "executing":
            doubts.doubt(draft, op, draft.say("No report came by the deadline."))
        case "ambiguous":
            doubts.pursue(draft, op)
        case "proposed":
            pass  # it is parked, and its task has the timer
        case "executed" | "bounced" | "failed" | "denied" | "rejected" | "expired" | "withdrawn":
            pass
        case _:
            assert_never(op.status)


def _remind_approvers(draft: Draft, op: Op) -> None:
    with suppress(Unreadable):  # the reminder goes out even while the blob store is away
        room.ask(draft, op := routing.route(draft, op, op.binding))
    notices.remind(draft, op, "pending")


def snooze(draft: Draft, wake: Wake, code: str) -> None:
    """Put off a timer whose data the blob store did not give. A human hears if that lasts."""
    op = draft.session.find(Op, wake.key) if wake.kind == Op.kind else None
    wait_ms = timing.back_off(timing.REISSUE_MS, op.tries if op else 1)
    due_ms = draft.now_ms + min(wait_ms, timing.MAX_OUTAGE_BACK_OFF_MS)
    draft.emit(Snoozed(wake.kind, wake.key, code, due_ms))
    if op and op.tries >= timing.MAX_ORDERS and not op.escalated:
        notices.escalate(draft, op, "no_worker", _LONG_WAIT, due_ms)


def _escalate_if_no_worker(draft: Draft, op: Op) -> None:
    if op.tries >= timing.MAX_ORDERS and not op.escalated and not dispatch.is_halted(draft, op):
        reason = f"No worker with version {op.tool_version} of {op.tool} has taken it up."
        reason += " Check that one runs, and that the blob store is there."
        if dispatch.needs_fresh_facts(draft, op):
            reason += " Its facts must be fetched again first, which may be what fails."
        notices.escalate(draft, op, "no_worker", reason, op.due_ms)
