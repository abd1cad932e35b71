import json
from decimal import Decimal
from enum import StrEnum
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, create_model

from remit.kernel.releases.tools import policy_mentions
from remit.policy.contracts.forms import forms_of

Currency = StrEnum("Currency", ["eur", "usd"])


class Tree(BaseModel):
    children: list["Tree"]


def form(kind):
    return forms_of(json.dumps(create_model("Args", it=(kind, ...)).model_json_schema()))["it"]


def record(name, **fields):
    return create_model(name, **{field: (kind, ...) for field, kind in fields.items()})


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (str, str | None),
        (str, Currency),
        (str, Literal["a", "b"]),
        (int, float),
        (int, Annotated[int, Field(gt=0, description="An invoice")]),
        (record("Old", id=int), record("New", id=int)),
        (Tree, Tree | None),
    ],
)
def test_these_types_write_a_value_in_one_way(before, after):
    assert form(before) == form(after)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (int, str),
        (int, int | str),
        (int, Decimal),
        (str, UUID),
        (str, Decimal),
        (tuple[int, str], tuple[int, int]),
        (list[int], list[str]),
        (record("Key", id=int), record("Key", number=int)),
        (record("Key", id=int), record("Key", id=str)),
    ],
)
def test_these_do_not(before, after):
    assert form(before) != form(after)


@pytest.mark.parametrize(
    ("policy", "mentions"),
    [
        ("context.session.fraud", True),
        ('context.session["fraud"]', True),
        ("context.session has fraud", True),
        ('context.org == "http://a" && context.session.fraud', True),
        ("context.session.fraudulent", False),
        ("// context.session.fraud", False),
    ],
)
def test_a_note_is_found_however_policy_reads_it(policy, mentions):
    assert policy_mentions(policy, "fraud") == mentions
