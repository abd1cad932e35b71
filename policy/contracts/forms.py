"""How a field's values are written in JSON. `7` and `"7"` are different values to a limit."""

import json

from remit.policy.contracts.json_schema import Reading
from remit.schemas.control import ToolSpec

_MAX_DEPTH = 4  # also what ends a recursive schema


def forms_of(schema: str | None) -> dict[str, str]:
    """For each property, words that stay the same while its values are written the same way.

    Bounds, descriptions, the members of an enum and `| None` make no difference.
    """
    members = Reading(json.loads(schema or "{}")).members
    return {name: _form(member, _MAX_DEPTH) for name, member in members.items()}


def field_form(tool: ToolSpec, path: str) -> str | None:
    """Of an argument, or of `facts.NAME`."""
    if path.startswith("facts."):
        return forms_of(tool.facts_schema).get(path.removeprefix("facts."))
    return forms_of(tool.args_schema).get(path)


def takes_arguments_of(new: ToolSpec, old: ToolSpec) -> bool:
    if new.version == old.version:
        return True
    had, has = forms_of(old.args_schema), forms_of(new.args_schema)
    required = json.loads(new.args_schema).get("required", ())
    return had.items() <= has.items() and had.keys() >= set(required)


def other_names_in(schema: str | None) -> dict[str, set[tuple[str, ...]]]:
    """For each property, the path to each aliased field inside it, and then that field's name."""
    members = Reading(json.loads(schema or "{}")).members
    return {name: _other_names(member, _MAX_DEPTH) for name, member in members.items()}


def _other_names(reading: Reading, depth: int) -> set[tuple[str, ...]]:
    found: set[tuple[str, ...]] = {(alias, name) for name, alias in reading.other_names.items()}
    for key, inner in ({"": reading.items} | reading.members).items() if depth else ():
        found |= {(key, *path) for path in _other_names(inner, depth - 1)}
    return found


def _form(reading: Reading, depth: int) -> str:
    forms = set[str]()
    for kind in reading.kinds - {"null"}:
        if kind == "string":
            forms |= reading.formats  # a type such as UUID rewrites what it is given
        elif kind == "object" and depth:
            inner = (f"{k}: {_form(v, depth - 1)}" for k, v in sorted(reading.members.items()))
            forms.add("{" + ", ".join(inner) + "}")
        elif kind == "array" and depth:
            items = reading.places or [reading.items]
            forms.add("[" + ", ".join(_form(item, depth - 1) for item in items) + "]")
        else:
            forms.add("number" if kind == "integer" else kind)
    return " or ".join(sorted(forms))
