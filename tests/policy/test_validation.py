"""Values that took the schema library minutes to check."""

import json

import pytest

from remit.policy.contracts.contract import Contract
from remit.schemas.errors import RefusalError
from tests.kernel.scene import tool


def contract(field, **more):
    schema = {"type": "object", "properties": {"it": field}} | more
    return Contract(tool(args_schema=json.dumps(schema)))


def formula(depth, leaf):
    return {"op": "not", "of": formula(depth - 1, leaf)} if depth else leaf


def test_a_deep_value_of_a_recursive_union_is_checked_but_not_explained():
    node = {"$ref": "#/$defs/node"}
    kinds = [
        {"type": "object", "properties": {"op": {"const": op}, "of": node}} for op in ("not", "neg")
    ]
    tree = contract(node, **{"$defs": {"node": {"anyOf": [*kinds, {"type": "integer"}]}}})
    tree.check({"it": formula(60, 1)})
    with pytest.raises(RefusalError, match=r"refund\.it: .* not valid under any"):
        tree.check({"it": formula(3, "one")})
    with pytest.raises(RefusalError, match="nested too deep to say where"):
        tree.check({"it": formula(60, "one")})


@pytest.mark.parametrize("text", ["a" * 10_001, ["a" * 1_000] * 101], ids=["one", "many"])
def test_too_much_text_for_a_searching_pattern_is_refused_even_where_no_match_would_pass(text):
    lacks_a_digit = {"not": {"type": "string", "pattern": "(?=.*[0-9])."}}
    words = contract(lacks_a_digit | {"items": lacks_a_digit})
    words.check({"it": "abc"})
    with pytest.raises(RefusalError, match="too much text"):
        words.check({"it": text})


def test_other_patterns_take_any_length_and_all_still_apply():
    patterns = {"not_blank": r"^(?!\s*$)", "linear": "(a+)+$", "searching": "(?=.*[0-9])."}
    texts = contract({"properties": {name: {"pattern": it} for name, it in patterns.items()}})
    texts.check({"it": {"not_blank": "a" * 500_000, "linear": "a" * 500_000, "searching": "a1"}})
    for name in patterns:
        with pytest.raises(RefusalError, match=r"refund\.it: the value does not match"):
            texts.check({"it": {name: " "}})
