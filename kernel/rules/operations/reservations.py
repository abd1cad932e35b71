"""An operation's side of a limit that spans sessions. Requests are resent until answered."""

from remit.kernel import timing
from remit.kernel.drafting.draft import Draft, answers, wakes
from remit.kernel.folds.settlements import Freed
from remit.kernel.rules.operations import amounts
from remit.kernel.rules.shared.access import require_decider
from remit.kernel.state.rows import Op, Releasing, row_key
from remit.policy.cedar.answers import Judgement
from remit.policy.contracts.times import moment_at, zone_named
from remit.policy.contracts.units import unit_of
from remit.schemas import limits as m
from remit.schemas.control import Limit
from remit.schemas.partitions import LIMIT

_PERIODS = {
    "minute": "%Y-%m-%dT%H:%M",
    "hour": "%Y-%m-%dT%H",
    "day": "%Y-%m-%d",
    "week": "%G-W%V",
    "month": "%Y-%m",
    "ever": "ever",
}


def period_at(limit: Limit, now_ms: int) -> str:
    if limit.window_ms:
        return f"the last {_span_of(limit.window_ms)}"
    repeats = limit.per in ("minute", "hour") and limit.time_zone != "UTC"  # when clocks go back
    form = _PERIODS[limit.per] + "%z" * repeats
    return moment_at(now_ms, zone_named(limit.time_zone)).strftime(form)


def _span_of(time_ms: int) -> str:
    units = {"days": 86_400_000, "hours": 3_600_000, "minutes": 60_000}
    whole = (name for name, ms in units.items() if time_ms % ms == 0 and time_ms > ms)
    name = next(whole, "seconds")
    return f"{time_ms / units.get(name, 1000):.15g} {name}"


def shares_for(draft: Draft, op: Op, limit: Limit) -> list[m.LimitShare]:
    """A limit `by` a field takes a share under the field's value, and also under its arguments.

    Limits once counted each spelling apart, and an invoice that was paid then must stay paid.
    """
    tool, opened = draft.tool(op), draft.opened
    sessions = [LIMIT + draft.control.lineage.stored("limit", limit.name)]
    if limit.by:
        args, facts = opened.value(op.args), opened.value(op.facts)
        spellings = map(opened.value, (op.args, *op.earlier_args))
        values = (
            [tool.field(by, args, facts) for by in limit.scope],
            [tool.field(by, args, facts, in_utc=True) for by in limit.scope],
            *([tool.field_as_sent(by, each, facts) for by in limit.scope] for each in spellings),
        )
        scopes = (each if limit.also_by else each[0] for each in values)
        sessions = [f"{sessions[0]}/{it}" for it in dict.fromkeys(map(opened.pseudonym, scopes))]
    amount = amounts.share_of(limit, tool, op, opened)
    period = period_at(limit, draft.now_ms)
    return [
        m.LimitShare(
            limit.name, session, period, amount, limit.maximum, limit.window_ms, limit.currency
        )
        for session in sessions
    ]


def denial_by(draft: Draft, op: Op, share: m.LimitShare) -> Judgement:
    period = "" if share.period == "ever" else f" for {share.period}"
    summed = (it.sum for it in draft.tool(op).spec.limits if it.name == share.limit)
    maximum = f"{share.maximum:,} {unit_of(next(summed, None) or '').part}".strip()
    if share.currency:
        maximum = unit_of("", share.currency).show(share.maximum)
    reason = f"It would pass the limit of {maximum}{period}."
    return Judgement("deny", f"limit:{share.limit}", reason)


def lacks_a_share(draft: Draft, op: Op) -> bool:
    """A release has given its tool another limit since it was authorised.

    One in doubt may have happened already, so it is too late to deny it.
    """
    held, lineage = [share.limit for share in op.shares], draft.control.lineage
    limits = draft.tool(op).spec.limits
    return not op.in_doubt and not all(lineage.heir("limit", it.name, held) for it in limits)


def request(draft: Draft, op: Op, generation: int, shares: tuple[m.LimitShare, ...]) -> None:
    due_ms = draft.now_ms + timing.back_off(timing.REISSUE_MS, op.tries)
    draft.emit(m.ReservationRequested(op.key, generation, shares, due_ms))
    for share in shares:
        if share.session in draft.op(op.key).awaiting:
            _free_first(draft, share.session)
            draft.send(share.session, m.Reserve(op.key, generation, draft.session.name, share))


def _free_first(draft: Draft, session: str) -> None:
    """If a bounce's release was lost, the write that replaces it would be denied."""
    freed = draft.session.find(Freed, session)
    if freed and draft.session.find(Releasing, row_key(freed.operation, freed.generation)):
        draft.send(session, m.Release(freed.operation, freed.generation, draft.session.name))


def release(draft: Draft, op: Op) -> None:
    if op.shares:
        _ask_release(draft, op.key, op.generation, tuple(share.session for share in op.shares), 0)


@wakes(Releasing)
def _resend_release(draft: Draft, row: Releasing) -> None:
    _ask_release(draft, row.operation, row.generation, row.sessions, row.tries + 1)


def _ask_release(
    draft: Draft, key: str, generation: int, sessions: tuple[str, ...], tries: int
) -> None:
    due_ms = draft.now_ms + timing.back_off(timing.REISSUE_MS, tries)
    draft.emit(m.ReleaseRequested(key, generation, sessions, due_ms))
    for session in sessions:
        draft.send(session, m.Release(key, generation, draft.session.name))


@answers(m.AnswerRelease)
def answer_release(draft: Draft, answer: m.AnswerRelease) -> None:
    require_decider(draft)
    row = draft.session.find(Releasing, row_key(answer.key, answer.generation))
    if row and answer.session in row.sessions:
        draft.emit(m.ReleaseConfirmed(answer.key, answer.generation, answer.session))
