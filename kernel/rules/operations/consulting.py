"""An operation's side of the past: asking it, and keeping it told until it has answered."""

from contextlib import suppress

from msgspec.structs import replace

from remit.kernel import timing
from remit.kernel.drafting.draft import Draft, answers, wakes
from remit.kernel.rules.operations import stakes
from remit.kernel.rules.shared import dispatch
from remit.kernel.rules.shared.access import require_operator
from remit.kernel.state.past_rows import Consultation, Owed
from remit.kernel.state.rows import UNSENT, Op
from remit.policy.cedar.policy import EVALUATION_ERROR, Judgement
from remit.policy.contracts.normal_form import Misfit
from remit.schemas import past as m
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.operations import Executed

ANSWER_MS = 5_000  # a later answer gives no lease, since the reservation would not cover it


def ask_for_judgement(draft: Draft, op: Op) -> Judgement | None:
    """It only looks, and reads again before each attempt. Returns a denial if it cannot ask."""
    try:
        asked = [it for it in stakes.with_readings(draft, op, 0) if it.reads]
    except (Misfit, RefusalError) as why:
        return Judgement("deny", EVALUATION_ERROR, str(why))
    _tell(draft, replace(op, status="proposed"), asked, m.PastAsked)
    return None


def ask_for_lease(draft: Draft, op: Op, lease_id: str) -> Judgement | None:
    """It enters and reserves for one attempt. Returns a denial if it cannot ask."""
    margin_ms = ANSWER_MS + draft.tool(op).spec.settle_ms + 2 * timing.CLOCK_SKEW_MS
    try:
        asked = stakes.with_readings(draft, op, dispatch.deadline(draft, op) + margin_ms)
    except (Misfit, RefusalError) as why:
        return Judgement("deny", EVALUATION_ERROR, str(why))
    flying = [replace(it, standing="in_flight") if it.enters else it for it in asked]
    _tell(draft, op, flying, lease_id=lease_id, worker=draft.by.actor)
    return None


def keep_told(draft: Draft) -> None:
    """Comes after every rule, so that no way of ending an attempt can leave a past untold."""
    if not draft.control.pasts.begun:
        return
    changed = (key for kind, key in draft.session.changes if kind in (Op.kind, Consultation.kind))
    for key in dict.fromkeys(changed):
        op, row = draft.op(key), _last(draft, key)
        awaits_lease = row.lease_id and op.status in ("approved", "ambiguous")
        standing = (stakes.as_it_stands(it, op, draft.now_ms) for it in row.stakes)
        if not awaits_lease and tuple(standing) != row.stakes:
            _tell(draft, op, [])
        is_news = not op.is_final or any(
            type(event) is Executed and event.key == key for event in draft.events
        )
        if is_news and _is_owed(draft, op) and not draft.session.find(Owed, key):
            draft.emit(m.PastOwed(key, draft.now_ms))  # later, so that no payload costs a receipt


@wakes(Consultation)
def _ask_again(draft: Draft, row: Consultation) -> None:
    op = draft.op(row.key)
    if row.lease_id:  # its worker asks afresh when the operation's own timer invites it
        _tell(draft, op, [])
        return
    due_ms = dispatch.backed_off(draft, row.tries + 1)
    if row.is_for_judgement and op.status == "proposed":
        draft.emit(m.PastAsked(op.key, row.round, row.stakes, due_ms))
    else:
        draft.emit(m.PastTold(op.key, row.round, row.stakes, due_ms))
    _send(draft, op)


@wakes(Owed)
def _enter_owed(draft: Draft, row: Owed) -> None:
    draft.emit(m.PastOwed(row.key, None))
    with suppress(Misfit, RefusalError):  # nothing can say which value it was for
        _enter(draft, draft.op(row.key), draft.now_ms)


@answers(m.Backfill)
def backfill(draft: Draft, command: m.Backfill) -> None:
    """It is refused until every past has answered, so the operator asks until it is not."""
    require_operator(draft)
    try:
        _enter(draft, draft.op(command.key), min(command.happened_ms, draft.now_ms))
    except Misfit as why:
        raise RefusalError(Refusal.INVALID_ARGUMENTS, str(why)) from None
    if _last(draft, command.key).awaiting:
        draft.refusal = RefusalError(Refusal.PAST_NOT_ANSWERED, "ask again")


def _enter(draft: Draft, op: Op, happened_ms: int) -> None:
    if _is_owed(draft, op):
        known = {it.session for it in _last(draft, op.key).stakes if it.enters}
        new = (it for it in stakes.entries(draft, op).values() if it.session not in known)
        _tell(draft, op, [stakes.as_it_stands(it, op, happened_ms) for it in new])


def _is_owed(draft: Draft, op: Op) -> bool:
    if op.status in UNSENT or (op.is_final and op.status != "executed"):
        return False
    entered = [it.session for it in _last(draft, op.key).stakes if it.enters]
    pasts = stakes.entered_by(draft.control, op)
    return not all(any(it.startswith(past.prefix) for it in entered) for past in pasts)


def _last(draft: Draft, key: str) -> Consultation:
    return draft.session.find(Consultation, key) or Consultation()


def _tell(
    draft: Draft,
    op: Op,
    new: list[m.Stake],
    kind: type[m.PastAsked | m.PastTold] = m.PastTold,
    **lease: str,
) -> None:
    """Begin a round. It also restates each earlier stake that its past may still hold."""
    last = _last(draft, op.key)
    if last.lease_id:
        draft.decline(last.lease_id)
    told = {}
    for was in last.stakes:
        stake = replace(stakes.as_it_stands(was, op, draft.now_ms), name="")
        if stake.standing == "absent":  # an edit may give the operation another value
            stake = replace(stake, enters=False)
        is_idle = was.standing == stake.standing == "absent" and not was.reserved_until_ms
        if was.session in last.awaiting or not is_idle:
            told[was.session] = stake
    told |= {it.session: it for it in new}
    if told:
        due_ms = draft.now_ms + ANSWER_MS
        draft.emit(kind(op.key, last.round + 1, tuple(told.values()), due_ms, **lease))
        _send(draft, op)


def _send(draft: Draft, op: Op) -> None:
    row, here = _last(draft, op.key), draft.session.name
    for stake in row.stakes:
        if stake.session in row.awaiting:
            draft.send(
                stake.session, m.Consult(op.key, row.round, here, stake, op.status in UNSENT)
            )
