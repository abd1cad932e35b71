"""The search for approvers skips most sets of roles, and must find what trying all would."""

import json
import random
from itertools import combinations

import cedarpy
import pytest

from remit.policy.cedar.answers import DEFAULT_DENY, EVALUATION_ERROR, Answer, Rule
from remit.policy.cedar.roles import Roles

EIGHT = tuple("abcdefgh")
OVERFLOW = "9223372036854775807 + context.n > 0"


class Asker:
    def __init__(self, source, padding=""):
        self.roles = Roles(json.loads(cedarpy.policies_to_json_str(source))["staticPolicies"])
        self.policies, self.padding = cedarpy.PolicySet.from_str(source), padding
        self.asked = 0

    def __call__(self, approvals):
        self.asked += 1
        context = json.dumps({"approvals": approvals, "n": 1})
        request = dict.fromkeys(("principal", "action", "resource"), 'Thing::"it"')
        answer = cedarpy.is_authorized(request | {"context": context}, self.policies, [])
        if answer.diagnostics.errors:
            return Answer(False, [Rule(EVALUATION_ERROR)], context)
        names = sorted(answer.diagnostics.reasons) or [DEFAULT_DENY]
        return Answer(answer.allowed, list(map(Rule, names)), context + self.padding)

    def verdict(self, given=()):
        return self.roles.hold_or_deny(self, given, self(given))


def permit(condition):
    return f"permit (principal, action, resource) when {{ {condition} }};"


def condition(dice, depth):
    some = json.dumps(dice.sample("abcde", 2))
    if depth == 0:
        usual = [
            f'context.approvals.contains("{dice.choice("abcde")}")',
            f"context.approvals.containsAll({some})",
            f"context.approvals.containsAny({some})",
        ]
        odd = ["context.approvals.isEmpty()", f"context.approvals == {some}", OVERFLOW, "false"]
        return dice.choice(usual * 6 + odd + [f"{some}.containsAll(context.approvals)"])
    a, b, c = (condition(dice, dice.randrange(depth)) for _ in range(3))
    usual = [f"({a}) && ({b})"] * 5 + [f"({a}) || ({b})"] * 2
    return dice.choice([*usual, f"!({a})", f"if {a} then {b} else {c}"])


@pytest.mark.parametrize("seed", range(4))
def test_it_offers_the_roles_that_trying_every_set_would(seed):
    dice, held = random.Random(seed), 0
    for _ in range(150):
        kinds = [("permit", "when")] * 4 + [("forbid", "unless")] * 3
        kinds += [("forbid", "when"), ("permit", "unless")]
        source = permit(condition(dice, 2)) + "".join(
            f"{effect} (principal, action, resource) {kind} {{ {condition(dice, 2)} }};"
            for effect, kind in dice.choices(kinds, k=dice.randrange(3))
        )
        ask, given = Asker(source), tuple(dice.sample("abz", dice.randrange(2)))
        if ask(given).allowed:
            continue
        missing = [role for role in ask.roles.names if role not in given]
        every = (extra for size in range(1, 6) for extra in combinations(missing, size))
        enough = [extra for extra in every if ask(given + extra).allowed]
        roles = {role for extra in enough if len(extra) == len(enough[0]) for role in extra}
        verdict = ask.verdict(given)
        assert (verdict.effect, set(verdict.roles)) == ("hold" if roles else "deny", roles), source
        held += bool(roles)
    assert held > 50


def test_eight_roles_that_are_all_needed_take_few_questions():
    ask = Asker(permit(f"context.approvals.containsAll({json.dumps(EIGHT)})"))
    assert (ask.verdict().roles, ask.asked) == (EIGHT, 18)


def test_a_call_that_no_approval_would_save_takes_two_questions():
    ask = Asker(permit(f"context.approvals.containsAny({json.dumps(EIGHT)}) && context.n > 1"))
    assert (ask.verdict().effect, ask.asked) == ("deny", 2)


def test_the_largest_arguments_can_wait_for_one_role_but_cannot_be_searched_for_eight():
    records = "{}," * 300_000
    assert Asker(permit('context.approvals.contains("a")'), records).verdict().roles == ("a",)
    ask = Asker(permit(f"context.approvals.containsAll({json.dumps(EIGHT)})"), records)
    verdict = ask.verdict()
    assert (verdict.effect, verdict.rule, ask.asked) == ("deny", EVALUATION_ERROR, 2)
    assert "too large" in verdict.reason
