"""A human's slip never ends a call, and never leaves the agent a result that it cannot read."""

import json

import pytest

from remit.policy.contracts.hints import RETURNS
from remit.schemas import operations as e
from remit.schemas.edits import EditRefused, EditRehearsed, RehearseEdit
from remit.schemas.intents import ReportFacts, Resolve
from remit.schemas.keys import WORKER
from tests.kernel.scene import ADMIN, CLERK, FINANCE, LEAD, propose, tool, value
from tests.kernel.steps import FACTS, KEY, TIERS, ambiguous, approve, facts, pending, started

[FACT] = json.loads(FACTS)["properties"]
UP_TO_THE_FACT = f"""
    permit (principal, action, resource) when {{ context.approvals.contains("supervisor") }};
    forbid (principal, action == Action::"{tool().name}", resource)
    when {{ context.args.cents > context.facts.{FACT} }};"""


def rehearsal(scene, cents):
    return RehearseEdit(KEY, scene.op().binding, None, value({"cents": cents}))


def edited_and_waiting_for_facts():
    scene = pending(UP_TO_THE_FACT, facts_schema=FACTS).given(facts(900), by=WORKER)
    before = scene.op()
    scene.given(approve(scene, args=value({"cents": 700})), by=LEAD).restart()
    return scene, before


def test_an_edit_that_policy_forbids_is_refused_and_the_call_still_waits():
    scene = pending()
    before = scene.op()
    scene.when(approve(scene, args=value({"cents": 5000})), by=LEAD).then_refused("edit_forbidden")
    assert scene.op() == before


def test_until_the_switch_such_an_edit_is_denied_as_it_always_was():
    scene = started(tool(), policy=TIERS, switched=False).given(propose(cents=500))
    edit = approve(scene, args=value({"cents": 5000}))
    scene.when(edit, by=LEAD).then(e.Edited, e.Approved, e.Denied)


@pytest.mark.parametrize(
    ("report", "events"),
    [
        (facts(600, number=2), (e.ApprovalsVoided, e.FactsFetched)),
        (ReportFacts(KEY, 2, "refused", value("no such order")), ()),
    ],
)
def test_an_edit_that_its_own_facts_stop_is_taken_back(report, events):
    scene, before = edited_and_waiting_for_facts()
    scene.when(report, by=WORKER).then(*events, EditRefused, e.Held)
    scene.restart()
    for name in ("status", "args", "facts", "binding", "approvals", "is_edited", "editor"):
        assert getattr(scene.op(), name) == getattr(before, name)


def test_taking_an_edit_back_never_sends_the_call_that_the_human_did_not_want():
    scene, _ = edited_and_waiting_for_facts()
    scene.apply(policy="@unattended permit (principal, action, resource);")
    scene.when(ReportFacts(KEY, 2, "refused", value("no")), by=WORKER).then(EditRefused, e.Held)


def test_a_rehearsal_gives_the_judgement_or_the_refusal_and_changes_nothing():
    scene = pending()
    before = scene.op()
    scene.when(rehearsal(scene, 700), by=LEAD).then(EditRehearsed(KEY, "large", (), ()))
    scene.when(rehearsal(scene, 5000), by=LEAD).then_refused("edit_forbidden")
    scene.when(rehearsal(scene, 700), by=CLERK).then_refused("role_not_granted")
    assert scene.op() == before


def test_a_hold_says_which_roles_are_needed_together():
    policy = """permit (principal, action, resource) when { context.approvals.contains("finance")
        && context.approvals.containsAny(["supervisor", "legal"]) };"""
    scene = started(tool(), policy=policy)
    held = scene.when(propose(cents=5)).event(e.Held)
    assert held.role_sets == (("finance", "legal"), ("finance", "supervisor"))
    held = scene.when(approve(scene), by=FINANCE).event(e.Held)
    assert (held.roles, held.role_sets) == (("legal", "supervisor"), ())


def in_doubt(returns):
    return ambiguous(args_schema=json.dumps({"type": "object", RETURNS: json.dumps(returns)}))


@pytest.mark.parametrize(
    ("returns", "given"),
    [
        ({"type": "string"}, 88123),
        ({"type": "integer"}, None),
        ({"type": "string", "format": "uuid"}, "88123"),
        ({"type": "object", "required": ["id"]}, None),
    ],
)
def test_a_result_that_the_tool_could_not_have_returned_is_refused(returns, given):
    found = Resolve(KEY, 1, happened=True, result=given and value(given))
    in_doubt(returns).when(found, by=ADMIN).then_refused("invalid_result")


def test_with_no_result_a_tool_that_returns_text_is_taken_to_have_returned_empty_text():
    then = in_doubt({"type": "string"}).when(Resolve(KEY, 1, happened=True), by=ADMIN)
    assert then.event(e.Executed).result == value("")
