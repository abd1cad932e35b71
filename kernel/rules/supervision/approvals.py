"""A human answers a pending operation."""

from remit.kernel.drafting.draft import Draft, Request, answers
from remit.kernel.rules.operations import (
    arguments,
    authority,
    edits,
    judging,
    passkeys,
    pipeline,
    routing,
    upcasting,
)
from remit.kernel.rules.operations.endings import end
from remit.kernel.rules.shared.access import require_human
from remit.kernel.rules.shared.approvers import vacancy_of
from remit.kernel.rules.shared.forecasts import record_shown
from remit.kernel.rules.tasks import delegation
from remit.kernel.state.rows import Op
from remit.policy.cedar.policy import Judgement
from remit.policy.control import seats
from remit.schemas.edits import EditRehearsed, RehearseEdit
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.intents import Approve, Reject
from remit.schemas.keys import is_same_actor
from remit.schemas.operations import Approved, Edited, Rejected
from remit.text.display import who_is_needed


@answers(Approve)
def approve(draft: Draft, command: Approve) -> None:
    if op := _approved(draft, command):
        passkeys.check(draft, op, command)
        record_shown(draft, op, command.forecast)
        if op.before_edit and draft.control.has_switched:
            _permitted(draft, draft.op(op.key))
        pipeline.consider(draft, draft.op(op.key))


@answers(RehearseEdit)
def rehearse_edit(draft: Draft, command: RehearseEdit) -> None:
    """The approval is given in a copy of the session, which is then thrown away."""
    approval = Approve(command.key, command.binding, command.role, command.args)
    request = Request(draft.command, approval, draft.by)
    scratch = Draft(draft.session.fork(), request, draft.now_ms, draft.rules)
    if op := _approved(scratch, approval):
        would = _permitted(scratch, passkeys.suppose(scratch, op))
        draft.emit(EditRehearsed(op.key, would.rule, would.roles, would.role_sets))
    draft.refusal, draft.work = scratch.refusal, draft.work + scratch.work


def _approved(draft: Draft, command: Approve) -> Op | None:
    op, human = _pending(draft, command.key), draft.by.actor
    is_own = is_same_actor(human, op.proposer) or is_same_actor(human, op.on_behalf_of)
    require(not is_own, Refusal.OWN_PROPOSAL)
    require(command.binding == op.binding, Refusal.CHANGED_SINCE_SHOWN)
    offered = _seats(draft, op, command.role)
    if op.verified_by and not delegation.check_user(draft, op).verified_by:
        # Raising would discard the check, and the card would go on saying that it is verified.
        lapsed = f"it is no longer verified that it is for {op.on_behalf_of}"
        draft.refusal = RefusalError(Refusal.CHANGED_SINCE_SHOWN, lapsed)
        return None
    op = authority.drop_lapsed_approvals(draft, op)
    if command.args:
        op = _edit(draft, op, command.args)
    barred = [op.proposer, op.on_behalf_of, *routing.excluded(draft, op)]
    given = [(it.by, it.lent_by) for it in op.approvals]
    seat = seats.free_seat(draft.by, offered, barred, given)
    draft.emit(Approved(op.key, seat.role, human, seat.deputy, seat.lent_by))
    return draft.op(op.key)


def _permitted(draft: Draft, op: Op) -> Judgement:
    """Policy's word on an edited call, with the facts that the human was shown."""
    judgement = judging.judgement_on(draft, upcasting.up_to_date(draft, op))
    require(judgement.effect != "deny", Refusal.EDIT_FORBIDDEN, edits.why_forbidden(judgement))
    return judgement


@answers(Reject)
def reject(draft: Draft, command: Reject) -> None:
    op = _pending(draft, command.key)
    _seats(draft, op, None)
    record_shown(draft, op, command.forecast)
    end(draft, op, Rejected(op.key, command.reason, draft.by.actor))


def _pending(draft: Draft, key: str) -> Op:
    require_human(draft, Refusal.ONLY_HUMANS_APPROVE)
    op = draft.op(key)
    require(op.status == "pending", Refusal.NOT_PENDING, f"it is {op.status}")
    require(draft.now_ms < op.expires_ms, Refusal.NOT_PENDING, "it has expired")
    return routing.route(draft, op, op.binding)  # a release may have changed its deputies


def _seats(draft: Draft, op: Op, role: str | None) -> list[seats.Seat]:
    vacancy = vacancy_of(draft, op)
    open_to = seats.seats_of(draft.by, vacancy, draft.control, draft.now_ms)
    held = [it for it in open_to if role in (None, it.role, it.deputy)]
    needed = who_is_needed(op.roles, (), vacancy.deputies)
    require(held, Refusal.ROLE_NOT_GRANTED, f"it needs a human who is: {needed}")
    return held


def _edit(draft: Draft, op: Op, args: Payload) -> Op:
    tool, opened = draft.tool(op), draft.opened
    fingerprint = arguments.fingerprint_of(draft, tool, args)
    if tool.completed(opened.value(args)) != tool.completed(opened.value(op.args)):
        require(not op.undoes, Refusal.INVALID_ARGUMENTS, "an undo keeps its original's arguments")
        args = arguments.admitted(draft, tool, args)
        draft.emit(Edited(op.key, args, fingerprint, draft.by.actor))
    return draft.op(op.key)
