"""How JSON becomes Cedar, which has no floats, no nulls and no untyped values.

The rule follows the JSON Schema, never the value, so a policy that validates cannot be surprised:

    string, boolean, integer   String, Bool, Long
    number                     decimal, rounded to four places
    array                      Set
    object with properties     Record; a null field is absent, a missing one takes its default
    anything else              String, holding the canonical JSON
"""

from collections.abc import Callable
from dataclasses import dataclass

from remit.schemas.hashing import Json, canonical

_MAX_DEPTH = 8  # also what ends a recursive schema


class Misfit(ValueError):
    """A value is not of the shape that its schema promised."""


@dataclass(frozen=True, slots=True)
class Shape:
    """A Cedar type, in Cedar's JSON schema syntax, and the conversion of a value to it."""

    type: Json
    convert: Callable[[Json], Json]


def shape_of(schema: Json) -> Shape:
    """The record for an object schema. An empty schema gives an empty record."""
    return _record(_resolve(schema, schema)[0], schema, _MAX_DEPTH)


def _exactly(*kinds: type) -> Callable[[Json], Json]:
    def convert(value: Json) -> Json:
        if type(value) not in kinds:
            raise Misfit(f"expected {kinds[0].__name__}")
        return value

    return convert


_number, _list, _dict = _exactly(float, int), _exactly(list), _exactly(dict)

_TEXT = Shape({"type": "String"}, lambda value: canonical(value).decode())
_SCALARS = {
    "string": Shape({"type": "String"}, _exactly(str)),
    "boolean": Shape({"type": "Boolean"}, _exactly(bool)),
    "integer": Shape({"type": "Long"}, _exactly(int)),
    "number": Shape(
        {"type": "Extension", "name": "decimal"},
        lambda value: {"__extn": {"fn": "decimal", "arg": f"{_number(value):.4f}"}},
    ),
}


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


def _shape(node: Json, root: Json, depth: int) -> Shape:
    match node:
        case {"type": str(name)} if name in _SCALARS:
            return _SCALARS[name]
        case {"type": "array", "items": items} if depth and "prefixItems" not in node:
            item = _shape(_resolve(items, root)[0], root, depth - 1)
            return Shape(
                {"type": "Set", "element": item.type},
                lambda value: [item.convert(each) for each in _list(value) if each is not None],
            )
        case {"type": "object", "properties": dict()} if depth:
            return _record(node, root, depth - 1)
        case _:
            return _TEXT


def _record(node: Json, root: Json, depth: int) -> Shape:
    fields: list[tuple[str, Shape, Json]] = []
    attributes = {}
    for name, declared in node.get("properties", {}).items():
        inner, nullable = _resolve(declared, root)
        shape = _shape(inner, root, depth)
        default = declared.get("default") if isinstance(declared, dict) else None
        present = name in node.get("required", ()) or default is not None
        attributes[name] = shape.type | {"required": present and not nullable}
        fields.append((name, shape, default))

    def convert(value: Json) -> Json:
        given = _dict(value)
        return {
            name: shape.convert(found)
            for name, shape, default in fields
            if (found := given.get(name, default)) is not None
        }

    return Shape({"type": "Record", "attributes": attributes}, convert)
