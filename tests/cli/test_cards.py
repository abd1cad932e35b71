"""What the terminal says of a call, and how it reads what a human types."""

from collections import defaultdict

import pytest

from remit.cli.cards import print_card
from remit.policy.contracts.edits import notation_of
from remit.policy.contracts.json_schema import Reading
from remit.policy.contracts.units import unit_of
from remit.schemas.errors import RemitError


def test_a_card_says_and_for_roles_needed_together_and_has_no_hint_that_is_a_pipe(capsys):
    held = {"key": "abcdef12", "status": "pending", "proposed_ms": 0, "expires_ms": 0}
    roles = {"roles": ["finance", "supervisor"], "role_sets": [["finance", "supervisor"]]}
    print_card(defaultdict(str, held | roles | {"currencies": {}, "routing": None}))
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert "needs finance and supervisor" in lines
    assert lines[-2:] == ["next remit approve abcdef12", "or remit reject abcdef12 --reason TEXT"]


def test_an_int_is_never_read_from_a_decimal_and_text_never_as_a_number():
    assert notation_of(Reading({"type": "string"})).read("88123") == "88123"
    with pytest.raises(RemitError, match="not a whole number"):
        notation_of(Reading({"type": "integer"}), 90_000).read("450.00")


@pytest.mark.parametrize("cents", [0, 5, -5, 45_000, -123_456_789])
def test_an_amount_is_read_as_it_is_written(cents):
    unit = unit_of("cents")
    assert unit.read(unit.write(cents)) == cents


@pytest.mark.parametrize("text", ["450,00", "450.000", "1.250,00", "4e2", "", "45 0"])
def test_an_amount_in_doubt_is_refused(text):
    with pytest.raises(RemitError, match="not an amount"):
        unit_of("cents").read(text)
