"""Models to Confluent-framed Avro (a zero byte, a four-byte schema id, the body) and back."""

import struct
from functools import cache
from io import BytesIO

import msgspec

from remit.schemas.catalogue import BY_ID, BY_TYPE, Schema, schema_for
from remit.schemas.envelopes import Decision, Message
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.model import Event, M, Model
from remit.schemas.readers import MALFORMED, plain_reader, reader
from remit.schemas.writers import writer

_FRAME = 5

_reader = cache(lambda number: plain_reader(BY_ID[number]))
_model_reader = cache(lambda number: reader(BY_ID[number]))
_writer = cache(lambda number: writer(BY_ID[number]))


def encode(model: Model) -> bytes:
    return _encoded(model, schema_for(model))


def _encoded(model: Model, schema: Schema) -> bytes:
    try:
        return _writer(schema.id)(model)
    except (AttributeError, TypeError, ValueError, OverflowError, struct.error):
        return _written_slowly(model, schema)


def _written_slowly(model: Model, schema: Schema) -> bytes:
    """A field is not of its declared type. fastavro converts it, or says which it is."""
    import fastavro

    out = BytesIO()
    out.write(schema.id.to_bytes(_FRAME))
    plain = msgspec.to_builtins(model, builtin_types=(bytes,))
    fastavro.schemaless_writer(out, schema.parsed, plain)
    return out.getvalue()


def decode(data: bytes, expected: type[M]) -> M:
    """Read bytes from anyone. The only error is the refusal `unparseable`."""
    schema = BY_ID.get(int.from_bytes(data[:_FRAME])) if len(data) >= _FRAME else None
    if schema is None or not issubclass(schema.model, expected):
        raise RefusalError(
            Refusal.UNPARSEABLE, f"the frame names no known {expected.__name__} schema"
        )
    try:
        plain = _reader(schema.id)(data)
    except MALFORMED:
        plain = _read_slowly(data, schema)
    try:
        return msgspec.convert(plain, schema.model, builtin_types=(bytes,))
    except msgspec.ValidationError as error:
        where = str(error).rpartition(" - at ")[2]
        raise RefusalError(
            Refusal.UNPARSEABLE, f"{schema.type} has a bad value at {where}"
        ) from None


def decode_decided(data: bytes, expected: type[M]) -> M:
    """For what a decider wrote. It is quicker, since it checks the shape but not the values."""
    schema = BY_ID.get(int.from_bytes(data[:_FRAME]))
    if schema and issubclass(schema.model, expected):
        try:
            model: M = _model_reader(schema.id)(data)
            return model
        except MALFORMED:
            pass
    return decode(data, expected)


def _read_slowly(data: bytes, schema: Schema) -> object:
    """Avro has rarer forms, such as an array that states its size in bytes."""
    import fastavro

    source = BytesIO(data)
    source.seek(_FRAME)
    try:
        plain = fastavro.schemaless_reader(source, schema.parsed)
    except (EOFError, IndexError, OverflowError, ValueError):
        raise RefusalError(Refusal.UNPARSEABLE, f"the bytes are not a {schema.type}") from None
    require(source.tell() == len(data), Refusal.UNPARSEABLE, "bytes follow the record")
    return plain


def pack(model: Model) -> Message:
    schema = schema_for(model)
    return Message(schema.type, schema.version, _encoded(model, schema))


def is_known(message: Message) -> bool:
    return (message.type, message.version) in BY_TYPE


def unpack(message: Message, expected: type[M]) -> M:
    schema = BY_TYPE.get((message.type, message.version))
    require(
        schema and message.body[:_FRAME] == schema.id.to_bytes(_FRAME),
        Refusal.UNPARSEABLE,
        "the body is not of the type and version that it is labelled with",
    )
    return decode(message.body, expected)


def events_of(decision: Decision) -> list[Event]:
    """The decision's events, passing over types that this release does not know."""
    return [unpack(message, Event) for message in decision.events if is_known(message)]
