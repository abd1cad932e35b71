import random
import re
from io import BytesIO

import fastavro
import msgspec
import pytest
from msgspec import inspect

from remit.schemas import operations
from remit.schemas.__main__ import FOLDER, avsc_files
from remit.schemas.catalogue import BY_ID, LATEST
from remit.schemas.codec import decode, encode, events_of, pack, unpack
from remit.schemas.envelopes import Decision, Message
from remit.schemas.errors import RefusalError
from remit.schemas.intents import Report, Withdraw
from remit.schemas.model import MODELS, Change, Event, Intent, Model
from remit.schemas.payloads import wrap

each_schema = pytest.mark.parametrize("schema", LATEST.values(), ids=lambda schema: schema.type)

_PRIMITIVES = {
    inspect.StrType: "string",
    inspect.LiteralType: "string",
    inspect.IntType: "long",
    inspect.FloatType: "double",
    inspect.BoolType: "boolean",
    inspect.BytesType: "bytes",
    inspect.NoneType: "null",
}


def outline_of_model(kind):
    match kind:
        case inspect.StructType():
            return [(field.name, outline_of_model(field.type)) for field in kind.fields]
        case inspect.UnionType():
            return sorted(map(outline_of_model, kind.types), key=str)
        case inspect.VarTupleType():
            return {"array": outline_of_model(kind.item_type)}
        case inspect.DictType():
            return {"map": outline_of_model(kind.value_type)}
    return _PRIMITIVES[type(kind)]


def outline_of_avro(node, named):
    """It would not end on a recursive schema, which can crash fastavro."""
    match node:
        case {"type": "record"}:
            named[node["name"]] = node
            return [(each["name"], outline_of_avro(each["type"], named)) for each in node["fields"]]
        case {"type": "array"}:
            items = outline_of_avro(node["items"], named)
            assert items not in ("null", []), "five bytes could declare millions of these"
            return {"array": items}
        case {"type": "map"}:
            return {"map": outline_of_avro(node["values"], named)}
        case list():
            assert len(node) == 2 and "null" in node, "fastavro guesses between other branches"
            return sorted((outline_of_avro(branch, named) for branch in node), key=str)
    return outline_of_avro(named[node], named) if node in named else node


def sample(kind, dice):
    match kind:
        case inspect.StructType():
            return kind.cls(**{field.name: sample(field.type, dice) for field in kind.fields})
        case inspect.UnionType():
            return sample(dice.choice(kind.types), dice)
        case inspect.VarTupleType():
            return tuple(sample(kind.item_type, dice) for _ in range(dice.randrange(3)))
        case inspect.DictType():
            return {"a": sample(kind.value_type, dice)}
        case inspect.LiteralType():
            return dice.choice(kind.values)
        case inspect.IntType() | inspect.FloatType():
            low = -(2**63) if kind.ge is None else kind.ge
            number = dice.choice([low, 2**53 if kind.le is None else kind.le])
            return float(number) if isinstance(kind, inspect.FloatType) else number
        case inspect.StrType():
            texts = ("a", "é 😀")
            return dice.choice([it for it in texts if re.search(kind.pattern or "", it)])
        case inspect.BytesType():
            return dice.randbytes(dice.randrange(40))
        case inspect.BoolType():
            return dice.random() < 0.5
    return None


@each_schema
def test_an_avro_schema_has_the_fields_of_its_model(schema):
    assert outline_of_avro(schema.avro, {}) == outline_of_model(inspect.type_info(schema.model))


def test_the_avsc_files_are_those_that_the_models_give():
    """If this fails, run: python -m remit.schemas"""
    assert {
        file.name: file.read_text(encoding="utf-8") for file in FOLDER.iterdir()
    } == avsc_files()


def test_every_command_event_and_change_has_a_schema():
    framed = {model for model in MODELS.values() if issubclass(model, Intent | Event | Change)}
    assert not framed - LATEST.keys()


@each_schema
def test_a_record_comes_back_as_it_went_and_damage_gives_only_a_named_refusal(schema):
    dice, kind = random.Random(schema.id), inspect.type_info(schema.model)
    for _ in range(5):
        model = sample(kind, dice)
        data = encode(model)
        assert decode(data, Model) == model
        for _ in range(20):
            at = dice.randrange(len(data) + 1)
            noise = dice.choice([dice.randbytes(2), b"\xff" * 9 + b"\x01", b"\xfe" * 8 + b"\x7f"])
            try:
                decode(data[:at] + noise + data[at + dice.randrange(3) :], Model)
            except RefusalError as refusal:
                assert refusal.code == "unparseable"


def test_a_stock_reader_needs_only_the_id_in_the_frame():
    data = encode(Withdraw("key"))
    schema = BY_ID[int.from_bytes(data[1:5])]
    assert data[0] == 0
    assert fastavro.schemaless_reader(BytesIO(data[5:]), schema.avro) == {"key": "key"}


@pytest.mark.parametrize(
    "data",
    [
        b"",
        b"\1" + encode(Withdraw("key"))[1:],
        encode(Withdraw("key")) + b"\0",
        encode(Withdraw("key"))[:-1],
        encode(Withdraw("two\nlines")),
        encode(Report("key", 1, "perhaps", wrap(b"1"))),
        encode(operations.Expired("key")),
    ],
    ids=["empty", "magic", "trailing", "short", "control", "symbol", "no intent"],
)
def test_what_fastavro_would_let_through_is_refused(data):
    with pytest.raises(RefusalError, match="unparseable"):
        decode(data, Intent)


def test_events_of_one_shape_are_told_apart():
    message = pack(operations.Expired("key"))
    assert type(unpack(message, Event)) is operations.Expired
    with pytest.raises(RefusalError, match="not of the type"):
        unpack(msgspec.structs.replace(message, type="remit.ApprovalsVoided"), Event)


def test_a_reader_passes_over_events_that_it_does_not_know():
    known = operations.Expired("key")
    decision = sample(inspect.type_info(Decision), random.Random(0))
    events = (Message("shop.Shipped", 1, b"?"), pack(known), Message("remit.Expired", 99, b"?"))
    assert events_of(msgspec.structs.replace(decision, events=events)) == [known]
