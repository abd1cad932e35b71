"""What a notice says of a held call, on a channel that asks for more than the call's name.

It leaves Remit for good, so it holds only the values that the tool declares as `told`, and nothing
at all that belongs to a subject, who could not have it erased.
"""

from contextlib import suppress

from remit.kernel.drafting.draft import Draft
from remit.kernel.drafting.opened import Unreadable
from remit.kernel.rules.shared.approvers import declared_for, vacancy_of
from remit.kernel.state.rows import Op
from remit.policy.contracts.units import money_text
from remit.policy.control import seats
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import Json
from remit.text.display import cut, literal, who_is_needed
from remit.text.redaction import redact

MAX_CHARS = 200
_SEARCHED_CHARS = 20 * MAX_CHARS  # to cut it shorter first could leave half a credential unseen
_MAX_NAMES = 8


def of_question(draft: Draft, op: Op) -> dict[str, Json]:
    turns, opened = vacancy_of(draft, op).deputies, draft.opened
    brief = who_else_is_asked(draft, op) | {
        "rule": op.rule,
        "reason": "",
        "values": {},
        "needs": who_is_needed(op.roles, op.role_sets, turns),
        "approved_by": [it.by for it in op.approvals],
        "expires_ms": op.expires_ms,
    }
    with suppress(Unreadable, RefusalError):  # a notice with less in it is better than none
        reason = opened.value(op.reason) if op.reason else ""
        brief["reason"] = cut(opened.masked("reason", reason), MAX_CHARS)
        if not draft.session.head.key_id:
            brief["values"] = {it: _told(draft, op, it) for it in declared_for(draft, op).told}
            excluded = list(opened.value(op.routing.excluded if op.routing else None))
            excluded = opened.masked("excluded", excluded)
            needs = who_is_needed(op.roles, op.role_sets, turns, excluded[:_MAX_NAMES])
            brief["needs"] = cut(needs, 4 * MAX_CHARS)
    return brief


def who_else_is_asked(draft: Draft, op: Op) -> dict[str, Json]:
    """The deputy roles whose turn has come, and the humans who stand in."""
    vacancy, now_ms = vacancy_of(draft, op), draft.now_ms
    turns = (it for it in vacancy.deputies if it.of in op.roles and it.from_ms <= now_ms)
    away = seats.stand_ins(vacancy, draft.control, now_ms)
    return {
        "deputies": sorted({turn.role for turn in turns}),
        "stand_ins": sorted({str(it.stand_in) for it, _ in away})[:_MAX_NAMES],
    }


def _told(draft: Draft, op: Op, field: str) -> str:
    tool, opened = draft.tool(op), draft.opened
    value = tool.field(field, opened.value(op.args), opened.value(op.facts))
    value = opened.masked(field.removeprefix("facts."), value)
    if field in tool.currencies and (money := money_text(value, tool.currencies[field])):
        return money
    if len(text := literal(value)) > _SEARCHED_CHARS:
        value = text[:_SEARCHED_CHARS]
    [value] = redact({field: value})[0].values()
    return cut(value if isinstance(value, str) else literal(value), MAX_CHARS)
