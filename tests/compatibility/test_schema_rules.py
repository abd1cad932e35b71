import pytest

from tests.compatibility.schema_rules import breaches

CENTS = {"name": "cents", "type": "int"}
NOTE = {"name": "note", "type": "string"}


def paid(number, version, *fields, name="Paid"):
    return {"type": "record", "name": name, "id": number, "version": version, "fields": [*fields]}


FIRST = paid(1, 1, CENTS)


@pytest.mark.parametrize(
    "now",
    [
        [FIRST | {"doc": "Said better."}],
        [FIRST, paid(2, 1, NOTE, name="Noted")],
        [FIRST, paid(2, 2, CENTS, NOTE | {"default": ""})],
    ],
)
def test_new_types_and_new_versions_with_optional_fields_are_allowed(now):
    assert list(breaches([FIRST], now)) == []


@pytest.mark.parametrize(
    ("now", "breach"),
    [
        ([], "Paid version 1 is gone"),
        ([paid(1, 1, CENTS, name="Sent")], "id 1 was Paid version 1, and is reused for Sent"),
        ([FIRST, paid(1, 1, name="Sent")], "id 1 is used twice"),
        ([paid(1, 1, CENTS, NOTE | {"default": ""})], "Paid version 1 has changed"),
        ([FIRST, paid(2, 1, CENTS)], "Paid version 1 has the ids 1 and 2"),
        ([FIRST, paid(2, 2, CENTS, NOTE)], "Paid version 2 cannot read version 1: note"),
        ([FIRST, paid(2, 2)], "Paid version 1 cannot read version 2: cents"),
        ([FIRST, paid(2, 2, CENTS | {"type": "long"})], "Paid version 1 cannot read version 2"),
    ],
)
def test_any_other_change_is_named(now, breach):
    [found] = breaches([FIRST], now)
    assert found.startswith(breach)


def test_a_version_must_suit_every_released_one_and_not_only_the_last():
    released = [paid(1, 1, NOTE | {"default": ""}), paid(2, 2)]
    third = paid(3, 3, {"name": "note", "type": "int", "default": 0})
    assert list(breaches(released[1:], [released[1], third])) == []
    assert len(list(breaches(released, [*released, third]))) == 2


def test_a_change_to_a_nested_record_is_a_change_to_all_that_hold_it():
    def holding(*fields):
        money = {"type": "record", "name": "Money", "fields": [*fields]}
        return paid(1, 1, {"name": "amount", "type": money})

    [found] = breaches([holding(CENTS)], [holding(CENTS, NOTE | {"default": ""})])
    assert "has changed" in found
