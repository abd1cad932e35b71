"""The pages that are generated from the code keep up with it."""

import pytest

from docs.tooling import events, protocol
from docs.tooling.pages import GENERATED
from docs.tooling.rules import effects_of, reachable
from remit.schemas.catalogue import LATEST
from remit.schemas.intents import Reject
from remit.schemas.model import Event
from remit.schemas.operations import Rejected

REFRESH = "Run: python -m docs.tooling"


@pytest.mark.parametrize("path", GENERATED, ids=lambda it: it.name)
def test_each_generated_page_is_up_to_date(path):
    is_fresh = path.read_text(encoding="utf-8") == GENERATED[path]()
    assert is_fresh, f"docs/{path.name} is behind the code. {REFRESH}"


def test_every_field_of_every_event_is_described():
    assert events.undescribed() == [], REFRESH


def test_a_rule_is_credited_with_its_own_events_and_not_with_its_neighbours():
    assert effects_of(protocol.ANSWERS[Reject]).records == [Rejected]


def test_the_protocol_page_finds_a_rule_for_every_event():
    rules = reachable(*protocol.ANSWERS.values(), *protocol.TIMERS.values())
    found = {record for rule in rules for record in effects_of(rule).records}
    unexplained = {it.__name__ for it in LATEST if issubclass(it, Event) and it not in found}
    assert unexplained == protocol.WORDS["outside_rules"].keys()
