import pytest

from remit.policy.cedar.unverified_user import warnings
from tests.kernel.scene import Scene

CEO, VERIFIED, SMALL = 'context.user == "ceo"', "context.user_verified", "context.cost < 5"


def warned(effect, conditions):
    rule = f'@id("it") {effect} (principal, action, resource) {conditions};'
    return warnings(Scene(policy=rule).control.policy)


@pytest.mark.parametrize(
    ("effect", "conditions"),
    [
        ("permit", f"when {{ {CEO} }}"),
        ("permit", 'when { context["user"] like "*@acme.com" }'),
        ("permit", 'when { ["ceo", "cfo"].contains(context.user) }'),
        ("permit", 'when { context.user != "" }'),
        ("permit", f"when {{ {VERIFIED} || {CEO} }}"),
        ("permit", f"when {{ !{VERIFIED} && {CEO} }}"),
        ("permit", f"when {{ ({VERIFIED} && {SMALL}) || {CEO} }}"),
        ("permit", f"when {{ if {VERIFIED} then true else {CEO} }}"),
        ("permit", 'unless { context.user == "intern" }'),
        ("forbid", 'when { context.user == "intern" }'),
        ("forbid", 'when { context.user == "" }'),
        ("forbid", f"unless {{ {CEO} }}"),
    ],
)
def test_a_rule_that_an_agent_can_steer_by_saying_a_name_is_warned_of(effect, conditions):
    (warning,) = warned(effect, conditions)
    assert warning.startswith("Rule it trusts context.user")


@pytest.mark.parametrize(
    ("effect", "conditions"),
    [
        ("permit", ""),
        ("permit", f"when {{ {SMALL} }}"),
        ("permit", f"when {{ {VERIFIED} && {CEO} }}"),
        ("permit", f"when {{ {CEO} && {VERIFIED} == true }}"),
        ("permit", f"when {{ {CEO} }} when {{ {VERIFIED} }}"),
        ("permit", f"when {{ {CEO} }} unless {{ !{VERIFIED} }}"),
        ("permit", f"when {{ {SMALL} || ({VERIFIED} && {CEO}) }}"),
        ("permit", f"when {{ if {VERIFIED} then {CEO} else {SMALL} }}"),
        ("forbid", f"unless {{ {VERIFIED} && {CEO} }}"),
        ("forbid", f'when {{ !{VERIFIED} || context.user == "intern" }}'),
        ("forbid", f'when {{ context.user != "" && !{VERIFIED} }}'),
    ],
)
def test_a_rule_that_heeds_only_a_verified_name_is_not(effect, conditions):
    assert warned(effect, conditions) == []
