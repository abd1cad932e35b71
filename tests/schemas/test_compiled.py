import random
from io import BytesIO

import fastavro
import msgspec
import pytest
from msgspec import inspect as info

from benchmarks.synthetic_log import Scribe, story
from remit.schemas.catalogue import LATEST
from remit.schemas.codec import decode, encode
from remit.schemas.envelopes import Decision, Payload
from remit.schemas.readers import MALFORMED, plain_reader, reader
from remit.schemas.writers import writer


def sample(kind, chance):
    match kind:
        case info.StructType(cls=model, fields=fields):
            return model(**{field.name: sample(field.type, chance) for field in fields})
        case info.UnionType(types=branches):
            return sample(chance.choice(branches), chance)
        case info.LiteralType(values=values):
            return chance.choice(values)
        case info.VarTupleType(item_type=item):
            return tuple(sample(item, chance) for _ in range(chance.randrange(3)))
        case info.DictType(value_type=value):
            return {f"é{n}": sample(value, chance) for n in range(chance.randrange(3))}
        case info.IntType(ge=None, gt=None, le=None):
            return chance.choice([0, -1, 63, 64, -65, 8192, 2**63 - 1, -(2**63)])
        case info.IntType() | info.FloatType():
            return 1 if isinstance(kind, info.IntType) else chance.random()
        case info.StrType():
            return chance.choice(["a", "ü" * 32, "返" * 60])
        case info.BytesType():
            return chance.randbytes(chance.choice([0, 63, 64, 9000]))
        case info.BoolType():
            return chance.random() < 0.5
        case info.NoneType():
            return None
    raise NotImplementedError(kind)


def samples(schema, chance):
    return [sample(info.type_info(schema.model), chance) for _ in range(10)]


def as_fastavro_reads(stored, schema):
    source = BytesIO(stored[5:])
    plain = fastavro.schemaless_reader(source, schema.parsed)
    assert not source.read()
    return plain


def flat(plain):
    return msgspec.msgpack.encode(plain)  # tuples are lists, and NaN equals itself


def test_compiled_writers_and_readers_agree_with_fastavro():
    for schema in LATEST.values():
        write, read = writer(schema), reader(schema)
        for model in samples(schema, random.Random(schema.id)):
            out, plain = BytesIO(), msgspec.to_builtins(model, builtin_types=(bytes,))
            fastavro.schemaless_writer(out, schema.parsed, plain)
            assert write(model) == schema.id.to_bytes(5) + out.getvalue()
            assert read(write(model)) == model


def test_whatever_damaged_bytes_a_compiled_reader_accepts_fastavro_reads_alike():
    accepted = 0
    for schema in LATEST.values():
        read, chance = plain_reader(schema), random.Random(schema.id)
        for stored in map(writer(schema), samples(schema, chance) * 10):
            at = chance.randint(5, min(len(stored), 300))
            byte = chance.choice([0, 1, 2, 3, 4, 127, 128, 255, chance.randrange(256)])
            damaged = stored[:at] + bytes([byte]) + stored[at + chance.randrange(2) :]
            try:
                plain = read(damaged)
            except MALFORMED:
                continue
            assert flat(plain) == flat(as_fastavro_reads(damaged, schema))
            accepted += 1
    assert accepted > 1000


def test_an_array_that_states_its_size_in_bytes_is_read_too():
    payload = Payload(b"", 0, redactions=("a",))
    stored = encode(payload)
    assert stored.endswith(b"\x02\x02a\x00")
    assert decode(stored[:-4] + b"\x01\x04\x02a\x00", Payload) == payload


def test_a_record_cut_short_or_run_on_is_malformed():
    stored = Scribe(0).record("ticket", next(story("ticket", 1))).value
    read = reader(LATEST[Decision])
    for damaged in (stored + b"\0", *(stored[:length] for length in range(len(stored)))):
        with pytest.raises(MALFORMED):
            read(damaged)
