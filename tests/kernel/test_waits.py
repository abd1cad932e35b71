"""A rule marked `@wait` holds a call until it is permitted."""

import json
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from remit.schemas.control import Limit
from remit.schemas.errors import RefusalError
from remit.schemas.intents import Approve, RequestLease
from remit.schemas.keys import WORKER
from remit.schemas.tasks import StartRun
from remit.schemas.waits import Deferred
from tests.kernel.scene import ALLOW_ALL, LEAD, TASK, Scene, key, propose, tool

NEW_YORK = "America/New_York"
FORBID = "forbid (principal, action, resource)"
HOURS = f"""
@id("hours") @wait @reason("The bank is closed.") {FORBID} unless {{
  !["sat", "sun"].contains(context.local.weekday) &&
  context.local.hour >= 9 && context.local.hour < 17
}};"""
SUPERVISED = """@id("large") permit (principal, action, resource)
when { context.approvals.contains("supervisor") };"""
COOLING = f"""@id("cooling") @wait {FORBID}
when {{ context.now < context.args.changed.offset(duration("48h")) }};"""
CHANGED = {"changed": {"type": "string", "format": "date-time"}}
DATED = tool(args_schema=json.dumps({"properties": CHANGED, "required": ["changed"]}))


def ms(local):
    return round(datetime.fromisoformat(local).replace(tzinfo=ZoneInfo(NEW_YORK)).timestamp() * 1e3)


def proposed(at, policy, *tools, **args):
    scene = Scene(*tools, policy=policy, time_zone=NEW_YORK)
    scene.now_ms = ms(at)
    return scene.given(StartRun(TASK), propose(**args or {"cents": 5})).deliver_all()


def lease(scene):
    scene.when(RequestLease(key=key(), claim="lease", tool_version="refund-1"), by=WORKER)
    return scene.deliver_all().op().status


@pytest.mark.parametrize(
    ("friday", "monday", "hours"),
    [
        ("2027-01-22", "2027-01-25", 63),
        ("2027-03-12", "2027-03-15", 62),
        ("2027-11-05", "2027-11-08", 64),
    ],
)
def test_a_call_approved_on_friday_evening_goes_at_nine_on_monday(friday, monday, hours):
    scene = proposed(f"{friday} 18:00", SUPERVISED + HOURS)
    wait = scene.when(Approve(key(), scene.op().binding), by=LEAD).event(Deferred)
    assert wait.until_ms == ms(f"{monday} 09:00") == scene.now_ms + hours * 3_600_000
    assert f"The bank is closed. It waits until Mon {monday} 09:00 E".encode() in wait.reason.inline

    scene.restart()
    assert not scene.after(wait.until_ms - scene.now_ms - 1).events
    assert lease(scene) == "waiting"
    scene.after(1)
    assert lease(scene) == "executing"
    assert [it.by for it in scene.op().approvals] == [LEAD]


def test_a_call_that_is_late_for_its_attempt_waits_and_counts_on_the_day_that_it_is_sent():
    daily = tool(limits=(Limit("daily", 9, per="day", time_zone=NEW_YORK),))
    scene = proposed("2027-01-21 16:00", ALLOW_ALL + HOURS, daily)
    scene.now_ms = ms("2027-01-21 19:00")
    assert (lease(scene), scene.op().shares) == ("waiting", ())
    scene.after(ms("2027-01-22 09:00") - scene.now_ms)
    assert [it.period for it in scene.deliver_all().op().shares] == ["2027-01-22"]
    assert lease(scene) == "executing"


@pytest.mark.parametrize(
    ("changed", "until"),
    [
        ("2027-01-19T16:31:07.5-05:00", "2027-01-21 16:31:07.5"),
        ("2027-01-20T17:00:00-05:00", "2027-01-25 09:00"),
    ],
)
def test_it_waits_for_the_first_moment_that_no_rule_forbids(changed, until):
    scene = proposed("2027-01-20 18:00", ALLOW_ALL + HOURS + COOLING, DATED, changed=changed)
    assert scene.op().due_ms == ms(until)


def test_a_window_of_a_few_minutes_is_found():
    minute = "context.local.hour * 60 + context.local.minute"
    window = f"@wait {FORBID} unless {{ {minute} > 570 && {minute} < 575 }};"
    assert proposed("2027-01-20 18:00", ALLOW_ALL + window).op().due_ms == ms("2027-01-21 09:31")


@pytest.mark.parametrize(("longest", "status"), [('"30d"', "approved"), ('"10d"', "denied")])
def test_a_long_wait_takes_few_decisions_and_has_an_end(longest, status):
    policy = ALLOW_ALL + COOLING.replace("@wait", f"@wait({longest})")
    scene = proposed("2027-01-20 18:00", policy, DATED, changed="2027-02-08T00:00:00Z")
    while scene.op().status == "waiting":
        scene.at_next_timer()
    assert scene.op().status == status
    assert scene.op().rule == ("all" if status == "approved" else "waited-too-long")
    assert len(scene.log) < 10


def test_what_another_rule_denies_does_not_wait():
    scene = proposed("2027-01-23 12:00", f'{ALLOW_ALL} {HOURS} @id("no") {FORBID};')
    assert (scene.op().status, scene.op().rule) == ("denied", "no")


def test_a_wait_that_cannot_be_evaluated_denies():
    scene = proposed("2027-01-20 12:00", ALLOW_ALL + COOLING, DATED, changed="2020-01-01T00:00:00")
    assert (scene.op().status, scene.op().rule) == ("denied", "evaluation-error")


def test_an_approval_that_lapses_during_the_wait_is_asked_for_again():
    scene = proposed("2027-01-22 18:00", SUPERVISED + HOURS)
    scene.given(Approve(key(), scene.op().binding), by=LEAD).grant(LEAD, roles=())
    scene.after(ms("2027-01-25 09:00") - scene.now_ms)
    assert scene.op().status == "pending"


def test_a_new_policy_ends_the_wait_at_once():
    scene = proposed("2027-01-23 12:00", ALLOW_ALL + HOURS)
    scene.after(0)
    scene.apply(policy=ALLOW_ALL).after(0)
    assert scene.op().status == "approved"


def test_a_policy_from_before_the_switch_denies_whatever_its_annotations():
    scene = Scene(policy=f"{ALLOW_ALL} @wait {FORBID};", switched=False).switch()
    scene.when(StartRun(TASK))
    assert scene.given(propose(cents=5)).op().status == "denied"


@pytest.mark.parametrize(
    ("rule", "advice"),
    [
        (f"@wait {ALLOW_ALL}", "goes on a forbid"),
        (f'@wait("a week") {FORBID};', "the longest wait"),
    ],
)
def test_a_misplaced_wait_is_refused(rule, advice):
    with pytest.raises(RefusalError, match=advice):
        Scene(policy=rule)


def test_a_wait_that_no_clock_ends_is_looked_at_hourly_though_another_rule_reads_the_clock():
    frozen = f'@id("frozen") @wait {FORBID} when {{ context.args.cents == 5 }};'
    scene = proposed("2027-03-08 10:00", ALLOW_ALL + HOURS + frozen)
    assert (scene.op().status, scene.op().due_ms) == ("waiting", ms("2027-03-08 11:00"))
