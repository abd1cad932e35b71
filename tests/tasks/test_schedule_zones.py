from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from remit.schemas.assignments import Assign, Assigned, AssignmentDue
from remit.schemas.budgets import AgentSpec
from tests.kernel.scene import LEAD, Scene

NEW_YORK = "America/New_York"


def scene_at(time):
    scene = Scene(agents=(AgentSpec(handler="work"),), time_zone=NEW_YORK)
    scene.now_ms = round(datetime.fromisoformat(time).timestamp() * 1000)
    return scene


def duty(schedule, **more):
    return Assign(agent="support", name="duty", schedule=schedule, **more)


@pytest.mark.parametrize(
    ("schedule", "zone", "start", "times"),
    [
        ("0 9 * * *", None, "2027-03-13T00:00Z", ["13 09:00 EST", "14 09:00 EDT", "15 09:00 EDT"]),
        ("0 9 * * *", "UTC", "2027-03-13T00:00Z", ["13 04:00 EST", "14 05:00 EDT", "15 05:00 EDT"]),
        ("30 2 * * *", None, "2027-03-13T00:00Z", ["13 02:30 EST", "14 03:30 EDT", "15 02:30 EDT"]),
        ("30 1 * * *", None, "2027-11-06T00:00Z", ["06 01:30 EDT", "07 01:30 EDT", "08 01:30 EST"]),
        ("30 * * * *", None, "2027-11-07T05:00Z", ["07 01:30 EDT", "07 01:30 EST", "07 02:30 EST"]),
    ],
)
def test_a_schedule_keeps_to_its_zone_across_a_clock_change(schedule, zone, start, times):
    scene = scene_at(start)
    due = [scene.when(duty(schedule, time_zone=zone), by=LEAD).event(Assigned).due_ms]
    for _ in times[1:]:
        due.append(scene.after(due[-1] - scene.now_ms).event(AssignmentDue).due_ms)
    local = (datetime.fromtimestamp(each / 1000, ZoneInfo(NEW_YORK)) for each in due)
    assert [f"{each:%d %H:%M %Z}" for each in local] == times


@pytest.mark.parametrize(("schedule", "zone"), [("0 9 * * *", "New York"), (None, NEW_YORK)])
def test_a_zone_that_is_mistyped_or_has_no_schedule_is_refused(schedule, zone):
    scene = scene_at("2027-03-13T00:00Z")
    scene.when(duty(schedule, time_zone=zone), by=LEAD).then_refused("invalid_schedule")
