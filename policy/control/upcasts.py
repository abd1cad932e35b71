"""A call's arguments as another version of its tool takes them: the same values, renamed."""

from contextlib import suppress

from remit.policy.contracts.contract import Contract
from remit.policy.contracts.forms import forms_of
from remit.policy.contracts.hints import LABEL, UPCASTS
from remit.policy.contracts.normal_form import Misfit
from remit.policy.control.lineage import Lineage
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import Json
from remit.schemas.payloads import INLINE_BYTES

# A decider writes no blob, and encryption adds a little.
MAX_REWRITTEN_BYTES = INLINE_BYTES - 64


def obstacle(old: Contract, new: Contract, lineage: Lineage) -> str | None:
    """Why no call of `old` may become one of `new`, whatever its arguments."""
    if _promises(old) != _promises(new):
        return "Its safety, its receiver or the way that it finishes changes."
    label = old.schema.get(LABEL, "")
    if label not in (new.schema.get(LABEL, ""), *new.schema.get(UPCASTS, ())):
        return f'Its version= changes. If the new code may finish them, add: upcasts=["{label}"]'
    had, has = forms_of(old.spec.args_schema), forms_of(new.spec.args_schema)
    heirs = {name: lineage.heir("field", name, has) for name in had}
    added = [name for name in has if name not in heirs.values()]
    for name, heir in heirs.items():
        if heir is None:
            to = added[0] if len(added) == 1 else "NEW"
            rename = f'app.renamed("field", "{name}", to="{to}")'
            return f"It no longer takes {name}. If that was renamed, add: {rename}"
        if had[name] != has[heir]:
            return f"{heir} changes from {had[name]} to {has[heir]}."
        if _currency(old, name, lineage) != _currency(new, heir, lineage):
            return f"The currency of {heir} changes."
    if needed := [name for name in added if new.reading.requires(name)]:
        return f"It now requires {needed[0]}. Give that a default."
    return None


def upcast(args: Json, old: Contract, new: Contract, lineage: Lineage) -> Json:
    """None unless `new` reads each of the result's values as `old` read it, defaults included."""
    if obstacle(old, new, lineage):
        return None
    with suppress(Misfit, RefusalError):
        meant, full = old.normal(args), old.completed(args)
        heirs = {name: _heir(name, new, lineage) or name for name in (*old.reading.members, *meant)}
        given = {old.reading.other_names.get(name, name): value for name, value in args.items()}
        result = {heirs.get(name, name): value for name, value in given.items()}
        read = new.normal(result)
        result |= {to: full.get(at) for at, to in heirs.items() if read.get(to) != meant.get(at)}
        new.check(result)
        read = new.normal(result)
        if all(read.get(to) == meant.get(at) for at, to in heirs.items()):
            return result
    return None


def as_asked_of(tool: Contract, args: Json, latest: Contract, lineage: Lineage) -> Json:
    """For telling a repeat: in the names of `tool`, less the defaults of later arguments."""
    if not isinstance(args, dict):
        return args
    usual, meant, asked = latest.normal({}), latest.normal(args), {}
    for name, value in args.items():
        heir = _heir(name, tool, lineage)
        is_default = name in latest.reading.defaults and meant.get(name) == usual.get(name)
        if heir or not is_default:
            asked[name if heir is None or heir in args else heir] = value
    return asked


def _heir(name: str, tool: Contract, lineage: Lineage) -> str | None:
    return lineage.heir("field", name, tool.reading.members)


def _currency(tool: Contract, name: str, lineage: Lineage) -> Json:
    """Its code, or the stored name of the field that has the code."""
    declared = tool.declared_currency(name)
    return lineage.stored("field", declared["field"]) if isinstance(declared, dict) else declared


def _promises(tool: Contract) -> tuple[object, ...]:
    spec = tool.spec
    return spec.safety, spec.receiver, spec.surface, spec.domain, spec.confirm_ms is None
