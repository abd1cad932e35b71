"""Until the switch, nothing is written that the last release could not read."""

import pytest

from remit.schemas.catalogue import BY_TYPE
from remit.schemas.codec import pack
from remit.schemas.errors import RefusalError
from remit.schemas.formats import FORMAT, PartitionSwitched, Switched
from remit.schemas.intents import Withdraw
from remit.schemas.keys import WORKER
from tests.kernel.scene import LEAD, Scene, propose, tool
from tests.kernel.steps import claim, report, started


def test_a_value_is_written_in_the_oldest_version_that_holds_it():
    assert [pack(Withdraw("key", run)).version for run in (1, 2)] == [1, 2]


def test_a_partition_records_the_switch_once_and_before_anything_else():
    scene = started(switched=False).switch()
    assert scene.when(propose(cents=5)).events[0] == PartitionSwitched(FORMAT)
    assert PartitionSwitched(FORMAT) not in scene.restart().events


def test_before_the_switch_every_event_is_of_the_old_format():
    scene = started(tool(untrusted=True), switched=False).given(propose(cents=5))
    (decision,) = scene.given(claim(), by=WORKER).when(report("refused"), by=WORKER).decisions
    assert [BY_TYPE[each.type, each.version].format for each in decision.events] == [1]


def test_before_the_switch_a_change_that_needs_it_says_so():
    with pytest.raises(RefusalError, match=r"not_upgraded.*remit upgrade"):
        Scene(tool(facts_max_age_ms=60_000), switched=False)


def test_only_an_admin_switches_and_only_to_a_format_that_is_known():
    with pytest.raises(RefusalError, match="role_not_granted"):
        Scene(switched=False).change(Switched(FORMAT), by=LEAD)
    with pytest.raises(RefusalError, match="newer"):
        Scene().change(Switched(FORMAT + 1))
