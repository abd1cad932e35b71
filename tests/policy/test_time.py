"""What policy knows of the time, and of dates in a call."""

import json
from datetime import datetime

import pytest

from remit.schemas.errors import RefusalError
from remit.schemas.tasks import StartRun
from tests.kernel.scene import ALLOW_ALL, TASK, Scene, propose, tool

NEW_YORK = "America/New_York"
FORBID = ALLOW_ALL + '@id("no") forbid (principal, action == Action::"refund", resource) when'


def dated(form):
    due = {"type": "string", "format": form}
    return tool(args_schema=json.dumps({"properties": {"due": due}, "required": ["due"]}))


def rule_for(scene, at="2027-01-15T12:00Z", **args):
    scene.now_ms = round(datetime.fromisoformat(at).timestamp() * 1000)
    scene.when(StartRun(TASK))
    scene.given(propose(**args))
    return scene.op().rule


@pytest.mark.parametrize(
    ("test", "at"),
    [
        ('context.now == datetime("2027-01-16T03:30:00Z")', "2027-01-16T03:30Z"),
        ('context.local.weekday == "fri" && context.local.hour == 22', "2027-01-16T03:30Z"),
        ('context.local.date == datetime("2027-01-15")', "2027-01-16T03:30Z"),
        ("context.local.hour == 23 && context.local.minute == 30", "2027-07-16T03:30Z"),
        ("context.local.month == 6 && context.local.day == 30", "2027-07-01T03:30Z"),
    ],
)
def test_a_rule_reads_the_clock_in_the_apps_zone(test, at):
    scene = Scene(policy=f"{FORBID} {{ {test} }};", time_zone=NEW_YORK)
    assert rule_for(scene, at, cents=1) == "no"


@pytest.mark.parametrize(
    ("form", "due", "rule"),
    [
        ("date", "2027-01-15", "all"),
        ("date", "2027-01-16", "no"),
        ("date-time", "2027-01-15T07:00:00-05:00", "all"),
        ("date-time", "2027-01-15T07:00:00.001500-05:00", "no"),
        ("date-time", "2027-01-15T07:00:00", "evaluation-error"),
        ("date-time", "0001-01-01T00:00:00+05:00", "evaluation-error"),
        ("date", "tomorrow", "evaluation-error"),
    ],
)
def test_a_date_is_a_datetime_and_what_is_no_one_moment_is_denied(form, due, rule):
    scene = Scene(dated(form), policy=FORBID + "{ context.args.due > context.now };")
    assert rule_for(scene, due=due) == rule


@pytest.mark.parametrize("test", ['like "*-05:00"', '== "2027-01-15T07:00:00-05:00"'])
@pytest.mark.parametrize(
    ("due", "rule"), [("2027-01-15T07:00:00-05:00", "no"), ("2027-01-15T12:00:00Z", "all")]
)
def test_a_policy_from_when_dates_were_strings_keeps_its_meaning(test, due, rule):
    policy = f"{FORBID} {{ context.args.due {test} }};"
    scene = Scene(dated("date-time"), policy=policy, switched=False).switch().apply()
    assert rule_for(scene, due=due) == rule
    with pytest.raises(RefusalError, match="datetime"):
        scene.apply(policy=policy + "// changed")


def test_a_mistyped_zone_is_refused():
    with pytest.raises(RefusalError, match="'New York' is not a time zone"):
        Scene(time_zone="New York")


def test_a_rule_about_every_action_need_only_fit_the_tools_that_there_are():
    policy = '@id("small") @unattended permit (principal, action, resource) when { %s <= 500 };'
    assert rule_for(Scene(policy=policy % "context.args.cents"), cents=5) == "small"
    with pytest.raises(RefusalError, match="cnets"):
        Scene(policy=policy % "context.args.cnets")
    with pytest.raises(RefusalError, match="cents"):
        Scene(tool(), tool("other", args_schema="{}"), policy=policy % "context.args.cents")


@pytest.mark.parametrize(
    "test",
    [
        'context.local.weekday == "Sat"',
        'true && "saturday" != context.local.weekday',
        '!["sun", "Sat"].contains(context.local.weekday)',
    ],
)
def test_a_misspelt_weekday_is_refused_since_its_rule_would_never_apply(test):
    with pytest.raises(RefusalError, match="is no weekday; they are mon, tue"):
        Scene(policy=f"{FORBID} {{ {test} }};")
