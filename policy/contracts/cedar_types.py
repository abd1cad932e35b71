"""How JSON becomes Cedar, which has no floats, no nulls and no untyped values.

The rule follows the JSON Schema, never the value, so a policy that validates cannot be surprised:

    string, boolean, integer   String, Bool, Long
    number, Decimal            decimal, with all its digits (see decimals.py)
    date, date-time            datetime (see dates.py)
    array                      Set
    object with properties     Record; a null field is absent, a missing one takes its default
    anything else              A record whose `json` is the canonical JSON. It cannot be compared
                               with a string, which its quotes would never match.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from remit.policy.contracts.json_schema import Reading
from remit.policy.contracts.normal_form import Misfit, digits, normal, number_in
from remit.policy.contracts.times import DATETIME, dated
from remit.schemas.hashing import MAX_INTEGER, Json, canonical

__all__ = [
    "BOOLEAN",
    "DECIMAL",
    "LONG",
    "OPAQUE",
    "STRING",
    "Misfit",
    "Path",
    "Shape",
    "decimal",
    "shape_of",
    "type_at",
]

Path = tuple[str, ...]

STRING, LONG, BOOLEAN = {"type": "String"}, {"type": "Long"}, {"type": "Boolean"}
DECIMAL = {"type": "Extension", "name": "decimal"}
OPAQUE = {"type": "Record", "attributes": {"json": STRING}}

MAX_DEPTH = 8  # also what ends a recursive schema
_MAX_FIELDS = 5_000  # a schema that would unfold into more is followed less deep


@dataclass(frozen=True, slots=True)
class Shape:
    """A Cedar type, in Cedar's JSON schema syntax, and the conversion of a value to it."""

    type: Json
    convert: Callable[[Json], Json]
    normal: Callable[[Json], Json] = lambda value: value  # what is converted, as JSON


def shape_of(schema: Json) -> Shape:
    """The record for an object schema. An empty schema gives an empty record."""
    reading = Reading(schema)
    record = _record(reading, _depth_for(reading))
    normalised = partial(normal, reading=reading)
    return Shape(record.type, lambda value: record.convert(normalised(value)), normalised)


def type_at(kind: Json, path: Path) -> Json:
    """The type of a field, or None if it is not declared."""
    for name in path:
        if (kind := kind.get("attributes", {}).get(name)) is None:
            return None
    return {key: value for key, value in kind.items() if key != "required"}


def decimal(text: str) -> Json:
    return {"__extn": {"fn": "decimal", "arg": text}}


def _exactly(kind: type) -> Callable[[Json], Json]:
    def convert(value: Json) -> Json:
        if type(value) is not kind:
            raise Misfit(f"expected {kind.__name__}")
        return value

    return convert


_list, _dict, _int, _str = map(_exactly, (list, dict, int, str))


def _opaque(value: Json) -> Json:
    return {"json": canonical(value).decode()}


def _long(value: Json) -> Json:
    """One that is too large equals no Long, and a rule that does sums with it fails."""
    is_huge = type(value) in (int, float) and abs(value) > MAX_INTEGER
    return {"json": str(value)} if is_huge else _int(value)


def _decimal(value: Json) -> Json:
    """What is no finite number equals no decimal, and a rule that asks which is larger fails."""
    if type(value) not in (int, float, str):
        raise Misfit("expected a number")
    number = number_in(value)
    return {"json": str(value)} if number is None else decimal(digits(number, 4))


def _float(value: Json) -> Json:
    return _decimal(None if type(value) is str else value)


def _shape(reading: Reading, depth: int) -> Shape:
    match sorted(kinds := reading.kinds - {"null"}):
        case ["string"] if reading.formats <= {"date", "date-time"}:
            return Shape(DATETIME, lambda value: dated(_str(value)))
        case ["string"]:
            return Shape(STRING, _str)
        case ["boolean"]:
            return Shape(BOOLEAN, _exactly(bool))
        case ["integer"]:
            return Shape(LONG, _long)
        case [_, *_] if kinds <= {"integer", "number", "decimal"}:
            return Shape(DECIMAL, _decimal if "decimal" in kinds else _float)
        case ["array"] if depth and not reading.places:
            item = _shape(reading.items, depth - 1)
            return Shape(
                {"type": "Set", "element": item.type},
                lambda value: [item.convert(each) for each in _list(value) if each is not None],
            )
        case ["object"] if depth and reading.is_record:
            return _record(reading, depth - 1)
    return Shape(OPAQUE, _opaque)


def _record(reading: Reading, depth: int) -> Shape:
    fields = {name: _shape(member, depth) for name, member in reading.members.items()}
    attributes = {}
    for name, shape in fields.items():
        is_present = reading.requires(name) or reading.defaults.get(name) is not None
        is_nullable = "null" in reading.members[name].kinds
        attributes[name] = shape.type | {"required": is_present and not is_nullable}

    def convert(value: Json) -> Json:
        given = _dict(value)
        return {
            name: shape.convert(found)
            for name, shape in fields.items()
            if (found := given.get(name)) is not None
        }

    return Shape({"type": "Record", "attributes": attributes}, convert)


def _depth_for(reading: Reading) -> int:
    level, count = list(reading.members.values()), 0
    for depth in range(MAX_DEPTH):
        below: list[Reading] = []
        for each in level:
            below += [each.items] if "array" in each.kinds else each.members.values()
            if count + len(below) > _MAX_FIELDS:
                return depth
        level, count = below, count + len(below)
    return MAX_DEPTH
