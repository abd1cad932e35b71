"""The Cedar types that Remit gave to a JSON Schema before the switch (see docs/policy.md).

Every policy that was applied then is validated against these, so this file must never change.
Whatever was not understood was a String, and held the value's JSON, quotes and all.
"""

from remit.policy.contracts.cedar_types import BOOLEAN, DECIMAL, LONG, STRING
from remit.schemas.hashing import Json

_MAX_DEPTH = 8
_SCALARS = {"string": STRING, "boolean": BOOLEAN, "integer": LONG, "number": DECIMAL}


def first_type_of(schema: Json, unknown: Json = STRING) -> Json:
    """`unknown` stands for what was not understood."""

    def type_of(node: Json, depth: int) -> Json:
        match node:
            case {"type": str(name)} if name in _SCALARS:
                return _SCALARS[name]
            case {"type": "array", "items": items} if depth and "prefixItems" not in node:
                return {"type": "Set", "element": type_of(_resolve(items, schema)[0], depth - 1)}
            case {"type": "object", "properties": dict()} if depth:
                return record(node, depth - 1)
        return unknown

    def record(node: Json, depth: int) -> Json:
        attributes = {}
        for name, declared in node.get("properties", {}).items():
            inner, nullable = _resolve(declared, schema)
            default = declared.get("default") if isinstance(declared, dict) else None
            present = name in node.get("required", ()) or default is not None
            attributes[name] = type_of(inner, depth) | {"required": present and not nullable}
        return {"type": "Record", "attributes": attributes}

    return record(_resolve(schema, schema)[0], _MAX_DEPTH)


def _resolve(node: Json, root: Json) -> tuple[Json, bool]:
    """Follow references and peel off `| None`. Also says whether the value may be null."""
    nullable = False
    for _ in range(_MAX_DEPTH):
        match node:
            case {"$ref": str(reference)} if reference.startswith("#/$defs/"):
                node = root.get("$defs", {}).get(reference.removeprefix("#/$defs/"), {})
            case {"anyOf": [other, {"type": "null"}] | [{"type": "null"}, other]}:
                node, nullable = other, True
            case {"type": [other, "null"] | ["null", other]}:
                node, nullable = node | {"type": other}, True
            case dict():
                return node, nullable
    return {}, nullable
