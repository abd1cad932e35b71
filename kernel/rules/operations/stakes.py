"""Which pasts an operation reads or enters, and how it stands in them."""

from msgspec.structs import replace

from remit.kernel.drafting.draft import Draft
from remit.kernel.state.rows import UNSENT, Op
from remit.policy.contracts.forms import field_form
from remit.policy.contracts.normal_form import Misfit, digits, number_in
from remit.policy.control.lineage import properties_of
from remit.policy.control.pasts import Kept
from remit.policy.control.state import Control
from remit.schemas.hashing import MAX_INTEGER, Json
from remit.schemas.past import PastSpec, Stake

_MAX_PLACES = 18


def read_by(control: Control, op: Op) -> tuple[PastSpec, ...]:
    """As the release in force declares them, whichever version the operation has."""
    tool = control.manifest.tools.get(op.tool)
    return tool.spec.past if tool else ()


def entered_by(control: Control, op: Op) -> list[Kept]:
    return [it for it in control.pasts.kept.values() if it.is_of(op.tool, control.lineage)]


def has_any(control: Control, op: Op) -> bool:
    return bool(control.pasts.kept and (read_by(control, op) or entered_by(control, op)))


def entries(draft: Draft, op: Op) -> dict[str, Stake]:
    """By session. Each is absent, until the caller says how it stands."""
    found = {}
    for kept in entered_by(draft.control, op):
        past = kept.spec
        session = _session(draft, op, kept, past.by)
        amount = _amount(draft, op, past.sum) if past.sum else "0"
        found[session] = Stake(
            session=session, enters=True, amount=amount, within_ms=past.within_ms
        )
    return found


def with_readings(draft: Draft, op: Op, reserved_until_ms: int) -> list[Stake]:
    found = entries(draft, op)
    for past in read_by(draft.control, op):
        session = _session(draft, op, draft.control.pasts.kept[past.name], past.matching)
        found[session] = replace(
            found.get(session) or Stake(session=session),
            reads=True,
            name=past.name,
            within_ms=past.within_ms,
            reserved_until_ms=reserved_until_ms,
        )
    return list(found.values())


def as_it_stands(stake: Stake, op: Op, happened_ms: int) -> Stake:
    """A reservation lasts while an attempt can land. A retry keeps its place in flight."""
    if op.status not in ("executing", "ambiguous"):
        stake = replace(stake, reserved_until_ms=0)
    if not stake.enters or op.status == "approved":
        return stake
    if op.status == "executed":
        return replace(stake, standing="happened", happened_ms=stake.happened_ms or happened_ms)
    is_absent = op.is_final or op.status in UNSENT
    return replace(stake, standing="absent" if is_absent else "in_flight", happened_ms=0)


def _session(draft: Draft, op: Op, kept: Kept, paths: tuple[str, ...]) -> str:
    values = []
    for path, form in zip(paths, kept.forms, strict=True):
        if field_form(draft.tool(op).spec, own := _own_name(draft, op, path)) != form:
            raise Misfit(f"in this version of {op.tool}, {path} has another type")
        values.append(_value(draft, op, own))
    return kept.prefix + draft.opened.pseudonym(values)


def _amount(draft: Draft, op: Op, path: str) -> str:
    number = number_in(_value(draft, op, _own_name(draft, op, path)))
    if number is None or not 0 <= number <= MAX_INTEGER or number.adjusted() < -_MAX_PLACES:
        raise Misfit(f"{path} must be an amount, and not negative")
    if len((text := digits(number)).partition(".")[2]) > _MAX_PLACES:
        raise Misfit(f"{path} may have {_MAX_PLACES} decimal places")
    return text


def _value(draft: Draft, op: Op, path: str) -> Json:
    opened = draft.opened
    return draft.tool(op).field(path, opened.value(op.args), opened.value(op.facts), in_utc=True)


def _own_name(draft: Draft, op: Op, path: str) -> str:
    """What the operation's version of the tool calls a field."""
    spec = draft.tool(op).spec
    facts = (f"facts.{name}" for name in properties_of(spec.facts_schema))
    own = draft.control.lineage.heir("field", path, [*properties_of(spec.args_schema), *facts])
    if own is None:
        raise Misfit(f"this version of {op.tool} has no {path}")
    return own
