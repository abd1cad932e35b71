"""Seeded JSON Schemas and pydantic models, each with a call that is spelt as an agent might."""

import dataclasses
import datetime
import enum
import itertools
import uuid
from decimal import Decimal
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AfterValidator, AliasChoices, AliasPath, Field, StringConstraints

OMITTED = object()
ID = uuid.UUID("0b9fa1de-5c1e-4f6a-9d35-7a1c2f0e8b44")
_names = itertools.count()


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


# A type, what an agent may send for it, and a default.
LEAVES = [
    (str, ["prod", 'a "b"', ""], "dev"),
    (int, [90_000, -1, 0], 7),
    (bool, [True, False], True),
    (float, [2.5, 3, 0.30000000000000004, 1767225600000000, 1e300], 0.5),
    (Decimal, ["999.50", 999.5, "9.995e2", "1_000", "0.00001", "1e30"], Decimal("1.10")),
    (int | float, [1, 1.5], 2),
    (int | None, [5, None], 3),
    (int | str, [5, "5"], "x"),
    (float | str, [1.5, "auto"], "x"),
    (str | list[str], ["prod", ["prod"]], "dev"),
    (Literal["a", "b"], ["a", "b"], "b"),
    (Literal["a", 1], ["a", 1], 1),
    (Colour, ["red"], Colour.BLUE),
    (uuid.UUID, [str(ID), str(ID).upper(), ID.hex], ID),
    (datetime.datetime, ["2026-01-01T00:00:00+00:00", "1767225600"], datetime.datetime(2020, 1, 1)),
    (Annotated[str, AfterValidator(str.lower)], ["PROD", "prod"], "dev"),
    (Annotated[str, StringConstraints(strip_whitespace=True)], [" prod ", "prod"], "dev"),
    (Annotated[int, AfterValidator(abs)], [-90_000, 5], 1),
    (list[str], [["b", "a"], []], ["z"]),
    (set[int], [[8, 1]], {3}),
    (tuple[int, str], [[1, "a"]], (0, "")),
    (dict[str, int], [{"admin": 1}], {"a": 2}),
    (Any, ["prod", {"a": 1}], "dev"),
]


def typed(dice, depth):
    """A type, a value to send for it, and a default or OMITTED."""
    if depth and dice.random() < 0.45:
        kind, sent = model(dice, depth - 1)
        if dice.random() < 0.25:
            return kind | None, sent, None
        return kind, sent, OMITTED
    if depth and dice.random() < 0.15:
        (cat, sent), (dog, _) = model(dice, 0, tag="cat"), model(dice, 0, tag="dog")
        return (
            dice.choice([cat | dog, Annotated[cat | dog, Field(discriminator="tag")]]),
            sent,
            OMITTED,
        )
    kind, spellings, default = dice.choice(LEAVES)
    return kind, dice.choice(spellings), default


def model(dice, depth, tag=None):
    by_name = dice.random() < 0.5
    fields, sent = ({"tag": (Literal[tag], ...)}, {"tag": tag}) if tag else ({}, {})
    for letter in "abc"[: dice.randint(1, 3)]:
        name, alias = f"{letter}_field", f"{letter}Field"
        kind, value, default = typed(dice, depth)
        options, keys = dice.choice(
            [
                ({}, [name]),
                ({"alias": alias}, [alias]),
                ({"validation_alias": AliasChoices(alias, letter)}, [alias]),
                ({"serialization_alias": alias, "exclude": dice.random() < 0.5}, [name]),
                ({"validation_alias": AliasPath(letter, 0)}, [name]),
            ]
        )
        if default is not OMITTED and dice.random() < 0.7:  # now the schema lets any key through
            factory = {"default_factory": lambda default=default: default}
            options |= dice.choice([{"default": default}, factory])
            keys = [name, alias, letter, None]
        if key := dice.choice(keys):
            is_path = key == letter and isinstance(options.get("validation_alias"), AliasPath)
            sent[key] = [value] if is_path else value
        fields[name] = (kind, Field(**options))
    config = pydantic.ConfigDict(populate_by_name=by_name)
    return pydantic.create_model(f"Model{next(_names)}", __config__=config, **fields), sent


def received(value, path=()):
    """Each leaf of what a tool was given, under the name that its schema shows to policy."""
    if not isinstance(value, pydantic.BaseModel):
        yield path, value
        return
    for name, field in type(value).model_fields.items():
        alias = field.validation_alias
        shown = alias.choices[0] if isinstance(alias, AliasChoices) else alias
        yield from received(getattr(value, name), (*path, shown if type(shown) is str else name))


@dataclasses.dataclass
class Schemas:
    """Builds one root schema, with every ordinary way of spelling a type."""

    dice: Any
    root: dict = dataclasses.field(default_factory=lambda: {"$defs": {}, "definitions": {}})

    def build(self):
        schema, sent = self.record(2)
        return self.root | self.spelt(schema), sent

    def record(self, depth):
        properties, sent, required = {}, {}, []
        for name in "abc"[: self.dice.randint(1, 3)]:
            is_record = depth and self.dice.random() < 0.4
            schema, value = self.record(depth - 1) if is_record else self.leaf()
            properties[name] = self.spelt(self.spelt(schema))
            if self.dice.random() < 0.25:
                properties[name] = properties[name] | {"default": value}
            else:
                sent[name] = value
                required += [name] * self.dice.randint(0, 1)
        if self.dice.random() < 0.2:
            sent["undeclared"] = "prod"
        return {"type": "object", "properties": properties, "required": required}, sent

    def leaf(self):
        return self.dice.choice(
            [
                ({"type": "string"}, "prod"),
                ({"enum": ["prod", "dev"]}, "prod"),
                ({"const": "prod"}, "prod"),
                ({"enum": [1, 2, None]}, 2),
                ({"type": ["string", "null"]}, "prod"),
                ({"type": ["string"]}, "prod"),
                ({"type": ["string", "integer"]}, "prod"),
                ({"type": "integer"}, 90_000),
                ({"type": "boolean"}, True),
                ({"type": "number"}, self.dice.choice([2.5, 1.23456, 1767225600000000])),
                ({"type": "array", "items": {"enum": ["prod"]}}, ["prod"]),
                ({"type": "array"}, ["prod"]),
                ({"type": "object"}, {"admin": True}),
                ({"not": {"type": "null"}}, "prod"),
            ]
        )

    def spelt(self, schema):
        name, home = f"a/{next(_names)}", self.dice.choice(["$defs", "definitions"])
        self.root[home][name] = schema
        reference = {"$ref": f"#/{home}/{name.replace('/', '~1')}"}
        return self.dice.choice(
            [
                schema,
                schema,
                reference,
                reference | {"description": "beside a reference"},
                {"allOf": [reference, {"description": "wrapped"}]},
                {"anyOf": [schema]},
                {"oneOf": [{"allOf": [schema, {"not": {"type": "null"}}]}, {"type": "null"}]},
                {"anyOf": [schema, reference, {"type": "null"}]},
            ]
        )


def leaves(value, path=()):
    if not isinstance(value, dict):
        yield path, value
        return
    for name, member in value.items():
        yield from leaves(member, (*path, name))
