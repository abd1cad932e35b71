"""How a field's values are written in JSON. `7` and `"7"` are different values to a limit."""

import json

from remit.schemas.control import ToolSpec
from remit.schemas.hashing import Json

_MAX_DEPTH = 4  # also what ends a recursive schema
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", type(None): "null"}


def forms_of(schema: str | None) -> dict[str, str]:
    """For each property, words that stay the same while its values are written the same way.

    Bounds, descriptions, the members of an enum and `| None` make no difference.
    """
    match root := json.loads(schema or "{}"):
        case {"properties": dict(properties)}:
            return {name: _form(node, root, _MAX_DEPTH) for name, node in properties.items()}
    return {}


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


def _form(node: Json, root: Json, depth: int) -> str:
    return " or ".join(sorted(_alternatives(node, root, depth, frozenset()) - {"null"}))


def _alternatives(node: Json, root: Json, depth: int, seen: frozenset[str]) -> set[str]:
    match node:
        case {"$ref": str(reference)} if reference not in seen:
            return _alternatives(_target(reference, root), root, depth, seen | {reference})
        case {"type": list(types)}:
            members = [node | {"type": each} for each in types]
        case {"type": "object", "properties": dict(properties)} if depth:
            inner = (f"{k}: {_form(v, root, depth - 1)}" for k, v in sorted(properties.items()))
            return {"{" + ", ".join(inner) + "}"}
        case {"type": "array", "items": items} if depth:
            return {f"[{_form(items, root, depth - 1)}]"}
        case {"type": "string", "format": str(form)}:  # which the tool's type may normalise
            return {form}
        case {"type": str(name)}:
            return {"number" if name == "integer" else name}
        case {"anyOf": list(members)} | {"oneOf": list(members)} | {"allOf": list(members)}:
            pass
        case {"enum": list(values)}:
            return {_TYPES.get(type(value), "anything") for value in values}
        case {"const": value}:
            return {_TYPES.get(type(value), "anything")}
        case _:
            return {"anything"}
    return {form for member in members for form in _alternatives(member, root, depth, seen)}


def _target(reference: str, root: Json) -> Json:
    node = root
    for part in reference.split("/")[1:]:
        node = node.get(part) if isinstance(node, dict) else None
    return node
