"""An operation's way forward: `consider`, `judge`, `reserve`, then `carry_out`.

A step may send it back to an earlier one, as when a release adds a limit, so they share a file.
"""

from remit.kernel import timing
from remit.kernel.drafting.draft import Draft, Offered, answers
from remit.kernel.rules.operations import (
    amounts,
    arguments,
    consulting,
    domains,
    edits,
    endings,
    judging,
    policy_requests,
    reservations,
    room,
    stakes,
    upcasting,
)
from remit.kernel.rules.shared import dispatch, forecasts, notices
from remit.kernel.rules.shared.access import require_decider
from remit.kernel.rules.tasks import guardrails
from remit.kernel.state.rows import Op
from remit.policy.cedar.policy import Judgement
from remit.policy.contracts.cedar_types import Misfit
from remit.schemas import limits as m
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.keys import DECIDER
from remit.schemas.operations import Authorised, Dispatched, Edited, Failed
from remit.schemas.rollout import SHADOW


def consider(draft: Draft, op: Op) -> None:
    """A worker is asked first if the tool has facts, or may read the arguments as other values."""
    tool = draft.tool(op := upcasting.up_to_date(draft, op))
    if judgement := policy_requests.barred(op, draft.control):
        judging.deny(draft, op, judgement)
    elif tool.spec.domain and (args := domains.respelt(draft, op)):
        respell(draft, op, args, DECIDER)
    elif (
        tool.spec.facts_schema
        or (tool.is_respelt and not (tool.spec.domain or op.sent_args))
        or forecasts.is_wanted(draft, op)  # it comes with the facts
    ):
        dispatch.order_facts(draft, op, op.facts_round + 1)
    else:
        judge(draft, op)


def respell(draft: Draft, op: Op, args: Payload, by: str) -> None:
    """Judge an unsent operation afresh, on its arguments as the tool reads them."""
    tool = draft.tool(op)
    try:
        may_respell = len(op.earlier_args) < arguments.MAX_RESPELLINGS
        require(may_respell, Refusal.INVALID_ARGUMENTS, "it reads them differently each time")
        tool.check(draft.opened.value(args))
        fingerprint = arguments.fingerprint_of(draft, tool, args)
    except RefusalError as why:
        reason = draft.say(f"Its arguments cannot be judged as the tool reads them: {why.detail}")
        if not edits.take_back(draft, op, reason):
            endings.end(draft, op, Failed(op.key, reason))
        return
    reservations.release(draft, op)
    draft.emit(Edited(op.key, args, fingerprint, by))
    consider(draft, draft.op(op.key))


def judge(draft: Draft, op: Op) -> None:
    """If its policy reads the past, that is asked first."""
    if not stakes.read_by(draft.control, op):
        judge_as_read(draft, op)
    elif denial := consulting.ask_for_judgement(draft, op):
        judging.deny(draft, op, denial)


def judge_as_read(draft: Draft, op: Op, *, has_room: bool = False) -> None:
    """`has_room` says that its limits have just answered, so that a human may be asked."""
    if upcasting.up_to_date(draft, op) is not op:  # its facts are the old version's
        consider(draft, draft.op(op.key))
        return
    judgement = judging.judgement_on(draft, op)
    is_edit_denied = op.before_edit and judgement.effect == "deny"
    if is_edit_denied and edits.take_back(draft, op, draft.say(edits.why_forbidden(judgement))):
        return
    is_new_question = judgement.roles and (op.before_edit or not op.approvals)
    if is_new_question and not has_room and room.ask_first(draft, op):
        return
    if draft.control.rollout and not op.approvals and judgement.rule != SHADOW:
        judging.shadow(draft, draft.op(op.key), judgement)
    if judgement.effect != "go":
        judging.stop(draft, op, judgement)
        return
    tool = draft.tool(op)
    if not guardrails.afford(draft, op, cost := amounts.cost_of(tool, op, draft.opened)):
        return
    draft.emit(Authorised(op.key, judgement.rule, cost))
    notices.answered(draft, op)
    if tool.spec.limits:
        reserve(draft, draft.op(op.key))
    else:
        carry_out(draft, draft.op(op.key), just_judged=True)


def reserve(draft: Draft, op: Op) -> None:
    """Ask each of the tool's limits for the operation's share."""
    limits = draft.tool(op).spec.limits
    try:
        shares = tuple(share for it in limits for share in reservations.shares_for(draft, op, it))
    except Misfit as misfit:
        judging.deny(draft, op, Judgement("deny", "invalid-amount", str(misfit)))
        return
    if shares == op.shares:  # its facts have changed, but not its shares
        carry_out(draft, op, just_judged=True)
    else:
        reservations.release(draft, op)
        reservations.request(draft, op, op.generation + 1, shares)


@answers(m.AnswerReserve)
def answer_reserve(draft: Draft, answer: m.AnswerReserve) -> None:
    require_decider(draft)
    op = draft.op(answer.key)
    awaited = answer.generation == op.generation and answer.session in op.awaiting
    if op.status != "reserving" or not awaited:
        return
    if not answer.granted:
        share = next(share for share in op.shares if share.session == answer.session)
        judging.deny(draft, op, reservations.denial_by(draft, op, share))
        return
    draft.emit(m.ReservationConfirmed(op.key, answer.session))
    if (op := draft.op(op.key)).awaiting:
        return
    op = upcasting.up_to_date(draft, op)
    if dispatch.is_halted(draft, op) or not _lease_on_offer(draft, op):
        carry_out(draft, op)
    elif _still_permitted(draft, op):  # the check that a worker's request for a lease would bring
        carry_out(draft, op, just_judged=True)


def _lease_on_offer(draft: Draft, op: Op) -> Offered | None:
    """A write that reads the past must read it again for its lease."""
    return None if stakes.has_any(draft.control, op) else dispatch.offer_for(draft, op)


def carry_out(draft: Draft, op: Op, *, just_judged: bool = False) -> None:
    """Get an authorised operation run: here if it is a domain tool, or else by a worker."""
    op = upcasting.up_to_date(draft, op)
    domain = draft.tool(op).spec.domain
    if dispatch.is_halted(draft, op):
        draft.emit(Dispatched(op.key, draft.now_ms + timing.MAX_BACK_OFF_MS, halted=True))
    elif op.safety != "read" and not domain:  # it is checked again when a worker asks for a lease
        if just_judged and (offer := _lease_on_offer(draft, op)):
            dispatch.give_lease(draft, op, offer.lease_id, offer.worker)
        else:
            dispatch.hint(draft, op)
    elif dispatch.needs_fresh_facts(draft, op):
        draft.emit(Dispatched(op.key, draft.reissue_at(op, dispatch.backed_off(draft, op.tries))))
        dispatch.order_recheck(draft, op)
    elif just_judged or _still_permitted(draft, op):
        if domain:
            domains.run(draft, op)
        else:
            dispatch.order_read(draft, op)


def _still_permitted(draft: Draft, op: Op) -> bool:
    judgement = judging.judgement_on(draft, op)
    if judgement.effect != "go":
        judging.stop(draft, op, judgement)
    elif reservations.lacks_a_share(draft, op):
        reserve(draft, op)
    else:
        return True
    return False
