import json
from typing import Literal

import cedarpy
import pytest
from pydantic import BaseModel

from remit.policy.contracts.cedar_types import Misfit, shape_of
from remit.schemas.errors import RefusalError
from remit.schemas.operations import Denied, Proposed
from remit.schemas.tasks import StartRun
from tests.kernel.scene import ALLOW_ALL, OTHER_AGENT, TASK, Scene, propose, tool
from tests.kernel.steps import TIERS, started

ANY = "(principal, action, resource)"
REFUND = '(principal, action == Action::"refund", resource)'


def verdict(policy, cents=5, **spec):
    op = started(tool(**spec), policy=policy).given(propose(cents=cents)).op()
    return op.status, op.rule, *op.roles


def test_a_call_goes_waits_or_is_denied_by_a_named_rule():
    assert verdict(TIERS, 100) == ("approved", "small")
    assert verdict(TIERS, 101) == ("pending", "large", "supervisor")
    assert verdict(TIERS, 1001) == ("denied", "huge")


def test_an_external_write_with_no_undo_needs_a_human_unless_marked_unattended():
    policy = f'@id("plain") permit {ANY};'
    assert verdict(policy) == ("pending", "plain", "supervisor")
    assert verdict(policy, undoable=True) == verdict(policy, safety="internal")
    assert verdict(policy, undoable=True) == ("approved", "plain")


def test_a_forbid_can_ask_for_either_of_two_roles():
    policy = f"""{ALLOW_ALL} @id("second-look") forbid {ANY}
        unless {{ context.approvals.containsAny(["legal", "finance"]) }};"""
    assert verdict(policy) == ("pending", "second-look", "finance", "legal")


def test_a_rule_can_name_a_group():
    policy = '@id("money") @unattended permit (principal, action in Action::"money", resource);'
    assert verdict(policy, groups=("money",)) == ("approved", "money")


@pytest.mark.parametrize(
    "condition",
    [
        "context has repeats",
        "context has args.cents",
        'context["safety"] == "external"',
        "(if true then context else context).repeats == 0",
        "{all: context}.all.spent == 0",
        "[context.cost].contains(0)",
    ],
)
def test_a_rule_sees_the_context_however_it_names_it(condition):
    policy = f'{ALLOW_ALL} @id("seen") forbid {REFUND} when {{ {condition} }};'
    assert verdict(policy) == ("denied", "seen")


@pytest.mark.parametrize(
    "rule",
    [
        'forbid (principal, action, resource == Session::"second");',
        'forbid (principal, action, resource in Session::"second");',
        f'forbid {ANY} when {{ [Session::"second"].contains(resource) }};',
        f'forbid {ANY} unless {{ {{it: resource}}.it == Session::"ticket" }};',
    ],
)
def test_an_answer_for_one_session_is_not_given_to_another_that_a_rule_tells_apart(rule):
    scene = started(tool(), policy=ALLOW_ALL + rule).given(propose(cents=5))
    scene.given(StartRun(TASK), propose(cents=5), session="second")
    assert (scene.op().status, scene.op(session="second").status) == ("approved", "denied")


def test_an_answer_is_remembered_only_for_the_same_agent_tool_and_values():
    policy = f"""{ALLOW_ALL} forbid {ANY} when {{ context.args.cents > 5 }};
        forbid (principal == Agent::"sales", action, resource);
        forbid (principal, action == Action::"charge", resource);"""
    scene = started(tool(), tool("charge"), policy=policy)
    scene.given(propose(step="a", cents=5), propose(step="b", cents=6))
    scene.given(propose("charge", step="c", cents=5), propose(step="d", cents=5))
    assert [step for step in "abcd" if scene.op(step).status == "denied"] == ["b", "c"]
    scene.given(StartRun(TASK), by=OTHER_AGENT, session="theirs")
    scene.when(propose(cents=5), by=OTHER_AGENT, session="theirs").then(Proposed, Denied)


def test_a_forbid_that_overflows_denies_although_cedar_would_allow():
    overflow = "when { 9223372036854775807 + context.cost > 0 }"
    policy = f"{ALLOW_ALL} forbid {ANY} {overflow};"
    request = {"principal": 'Agent::"a"', "action": 'Action::"a"', "resource": 'Session::"a"'}
    assert cedarpy.is_authorized(request | {"context": {"cost": 5}}, policy, []).allowed
    assert verdict(policy, cost="cents") == ("denied", "evaluation-error")


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        ("permit everything", "unexpected token"),
        (f'// a;\n@reason("b;") permit {ANY};\n@id(“c”) permit {ANY};', "begins: @id.“c”"),
        (f'@id("typo") forbid {REFUND} when {{ context.args.cent > 5 }};', "typo.*cent"),
        (f'forbid {REFUND} when {{ context.args.cents == "5" }};', "not compatible"),
        ('permit (principal, action == Action::"refnud", resource);', "refnud"),
        ("permit (principal == ?principal, action, resource);", "templates"),
        (f"permit {ANY} when {{ context.approvals == {json.dumps(list('abcdefghi'))} }};", "roles"),
        (f"permit {ANY} when {{ {'(' * 3000}true{')' * 3000} }};", "nested"),
        (f"permit {ANY} when {{ " + "(true // )\n&&" * 3000 + f"true{')' * 3000} }};", "nested"),
        (f"permit {ANY} when {{ context{'.a' * 20_000} }};", "operators"),
        (f"permit {ANY} when {{ true{' || true' * 5000} }};", "operators"),
        ("// " + "x" * 300_000, "bytes"),
    ],
    ids=lambda each: each[:50],
)
def test_a_policy_that_cannot_be_trusted_is_never_put_in_force(policy, complaint):
    with pytest.raises(RefusalError, match=f"invalid_policy: .*{complaint}"):
        Scene(policy=policy)


def test_brackets_in_comments_and_strings_are_only_text():
    policy = f'// {"(" * 99}\n@reason("{"[" * 99}\\";") {ALLOW_ALL}'
    assert verdict(policy) == ("approved", "all")


def test_a_policys_version_names_its_content_and_not_its_line_endings():
    saved = (TIERS, "\ufeff" + TIERS.replace("\n", "\r\n"), TIERS.replace("100", "101"))
    plain, windows, other = (Scene(policy=each).control.policy.version for each in saved)
    assert plain == windows != other


class Address(BaseModel):
    country: str


class Parcel(BaseModel):
    kg: float
    tags: list[str]
    to: Address
    speed: Literal["slow", "fast"] = "slow"
    note: str | None = None
    extras: dict[str, int] = {}
    inner: "Parcel | None" = None


PARCEL = {"kg": 1.23456, "tags": ["a"], "to": {"country": "NZ"}, "note": None, "extras": {"b": 1}}


def test_json_reaches_cedar_by_its_schema():
    policy = f"""@id("fits") @unattended permit {REFUND} when {{
        context.args.kg.lessThan(decimal("1.2346")) && context.args.tags.contains("a")
        && context.args.to.country == "NZ" && context.args.speed == "slow"
        && !(context.args has note) && context.args.extras.json == "{{\\"b\\":1}}" }};"""
    scene = started(tool(args_schema=json.dumps(Parcel.model_json_schema())), policy=policy)
    assert scene.given(propose(**PARCEL)).op().rule == "fits"
    scene.given(propose(step="heavy", **PARCEL | {"kg": 1e300}))
    assert scene.op("heavy").rule == "default-deny"


@pytest.mark.parametrize("wrong", [{"kg": "1"}, {"tags": "a"}, {"to": []}, {"speed": True}])
def test_a_value_is_never_coerced(wrong):
    with pytest.raises(Misfit):
        shape_of(Parcel.model_json_schema()).convert(PARCEL | wrong)
