import random

import pytest
from msgspec import inspect as info

from benchmarks.synthetic_log import Scribe, story
from remit.projections.decoding import MALFORMED, reader
from remit.schemas.catalogue import LATEST
from remit.schemas.codec import decode, encode
from remit.schemas.envelopes import Decision
from remit.schemas.model import Event

SCHEMAS = [schema for model, schema in LATEST.items() if issubclass(model, Event | Decision)]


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


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.type)
def test_a_compiled_reader_agrees_with_the_codec(schema):
    read, chance = reader(schema), random.Random(schema.id)
    for _ in range(20):
        stored = encode(sample(info.type_info(schema.model), chance))
        assert read(stored) == decode(stored, schema.model)


def test_a_record_cut_short_or_run_on_is_malformed():
    stored = Scribe(0).record("ticket", next(story("ticket", 1))).value
    read = reader(LATEST[Decision])
    for damaged in (stored + b"\0", *(stored[:length] for length in range(len(stored)))):
        with pytest.raises(MALFORMED):
            read(damaged)
