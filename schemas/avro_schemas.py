"""The Avro schema of a model, as it stood in a given format."""

import inspect
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Literal, NamedTuple, get_args, get_origin

import msgspec

from remit.schemas.hashing import Json
from remit.schemas.model import Model, Since

_PRIMITIVES = {str: "string", int: "long", float: "double", bool: "boolean", bytes: "bytes"}


class Field(NamedTuple):
    name: str
    type: Json
    default: Json  # or `msgspec.NODEFAULT`
    since: int


@cache
def fields_of(model: type[Model]) -> tuple[Field, ...]:
    return tuple(map(_field, msgspec.structs.fields(model)))


def _field(field: msgspec.structs.FieldInfo) -> Field:
    marks = getattr(field.type, "__metadata__", ())
    since = next((mark.format for mark in marks if isinstance(mark, Since)), 1)
    is_made = field.default_factory is not msgspec.NODEFAULT
    default = field.default_factory() if is_made else field.default
    assert since == 1 or default is not msgspec.NODEFAULT, f"{field.name} needs a default"
    return Field(field.name, field.type, default, since)


def formats_of(kind: Json) -> Iterator[int]:
    """The format that added each field of this type, at any depth."""
    if isinstance(kind, type) and issubclass(kind, Model):
        for field in fields_of(kind):
            yield field.since
            yield from formats_of(field.type)
    for argument in get_args(kind):
        yield from formats_of(argument)


def format_needed(value: object) -> int:
    """The oldest format that has every field which this value does not leave at its default."""
    if not isinstance(value, Model):
        return max(map(format_needed, value), default=1) if isinstance(value, tuple | list) else 1
    needed = 1
    for field in _later_fields(type(value)):
        if (held := getattr(value, field.name)) != field.default:
            needed = max(needed, field.since, format_needed(held))
    return needed


@cache
def _later_fields(model: type[Model]) -> tuple[Field, ...]:
    """Those that a later format added, or added something inside."""
    return tuple(it for it in fields_of(model) if max([it.since, *formats_of(it.type)]) > 1)


def avro_record(model: type[Model], format: int, written: set[str]) -> Json:
    """Avro spells a record out where it first appears, and `written` names those so far."""
    written.add(model.stored_as)
    fields = (field for field in fields_of(model) if field.since <= format)
    return {
        "type": "record",
        "name": model.stored_as,
        "namespace": "remit",
        "doc": inspect.cleandoc(model.__doc__ or "").partition("\n")[0],
        "fields": [_avro_field(field, format, written) for field in fields],
    }


def _avro_field(field: Field, format: int, written: set[str]) -> Json:
    avro = {"name": field.name, "type": _avro_type(field.type, format, written)}
    if field.default is not msgspec.NODEFAULT:
        avro["default"] = msgspec.json.decode(msgspec.json.encode(field.default))
    origin: object = get_origin(field.type)
    if origin is Literal:  # a string, since a reader fails on a new enum symbol
        avro["doc"] = f"One of: {', '.join(sorted(get_args(field.type)))}"
    return avro


def _avro_type(kind: Json, format: int, written: set[str]) -> Json:
    origin: object = get_origin(kind)
    arguments = get_args(kind)
    if origin is Annotated:
        return _avro_type(arguments[0], format, written)
    if origin is Literal:
        return "string"
    if origin is tuple:
        return {"type": "array", "items": _avro_type(arguments[0], format, written)}
    if origin is dict:
        return {"type": "map", "values": _avro_type(arguments[1], format, written)}
    if type(None) in arguments:
        (other,) = (each for each in arguments if each is not type(None))
        return ["null", _avro_type(other, format, written)]
    if kind in _PRIMITIVES:
        return _PRIMITIVES[kind]
    return kind.stored_as if kind.stored_as in written else avro_record(kind, format, written)
