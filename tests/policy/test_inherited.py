"""What was applied and done before the switch keeps its meaning."""

import json

import pytest
from msgspec.structs import replace

from remit.infra.control_checks import corrected_rules
from remit.policy.contracts.contract import Contract
from remit.policy.control.plan import plan
from remit.schemas.control import Limit
from remit.schemas.errors import RefusalError
from remit.schemas.formats import FORMAT, Switched
from remit.schemas.intents import ReportFacts
from remit.schemas.keys import WORKER
from remit.schemas.operations import Skipped
from tests.kernel.scene import ALLOW_ALL, key, propose, tool, value
from tests.kernel.steps import started

DECIMAL = {"anyOf": [{"type": "number"}, {"type": "string"}]}
REFERENCE = {"$ref": "#/properties/source"}
EITHER = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}


def refund(field, root=(), **spec):
    schema = {"properties": {"source": {"type": "string"}, "it": field}, "required": ["it"]}
    return tool(args_schema=json.dumps({"type": "object", **schema, **dict(root)}), **spec)


def forbidding(condition):
    scope = '(principal, action == Action::"refund", resource)'
    return f'{ALLOW_ALL} @id("no") forbid {scope} when {{ {condition} }};'


def upgraded(spec, policy=ALLOW_ALL):
    scene = started(spec, policy=policy, switched=False).change(Switched(FORMAT))
    scene.restart()
    return scene


@pytest.mark.parametrize(
    ("field", "condition", "rules"),
    [
        (REFERENCE, 'IT == "prod"', [("prod", "no"), ("dev", "all")]),
        (REFERENCE, r'IT == "\"prod\""', [("prod", "no"), ("dev", "all")]),
        (REFERENCE, r'IT like "\"pr*"', [("prod", "no"), ("dev", "all")]),
        (REFERENCE, r'["\"prod\"", "live"].contains(IT)', [("prod", "no"), ("live", "no")]),
        (
            {"type": "array", "items": REFERENCE},
            r'IT.contains("\"a\"")',
            [(["a"], "no"), ([], "all")],
        ),
        (DECIMAL, 'IT == "999.50"', [("999.50", "no"), (999.5, "no"), ("10", "all")]),
        (DECIMAL, r'IT != "\"10\""', [("11", "no"), ("10.0", "all")]),
        (DECIMAL, 'IT like "*999*"', [("999", "evaluation-error")]),
        ({"enum": [1, 2]}, 'IT == "2"', [(2, "no"), (1, "all")]),
        (EITHER, 'IT == "prod"', [("prod", "no"), ("dev", "all"), (["prod"], "evaluation-error")]),
        (EITHER, 'IT like "*prod*"', [("prod", "no"), (["prod"], "no"), (["dev"], "all")]),
        ({"type": "object"}, 'IT == "{}"', [({}, "no"), ({"a": 1}, "all")]),
    ],
)
def test_a_rule_keeps_its_intended_meaning_or_fails_closed(field, condition, rules):
    scene = upgraded(refund(field), forbidding(condition.replace("IT", "context.args.it")))
    for number, (it, rule) in enumerate(rules):
        assert scene.given(propose(step=str(number), it=it)).op(str(number)).rule == rule
    assert [(it.rule, it.field) for it in scene.control.policy.corrections] == [("no", "args.it")]


def test_the_doctor_and_the_plan_name_each_corrected_rule():
    control = upgraded(refund(DECIMAL), forbidding('context.args.it == "999.50"')).control
    told = "Rule no was written when args.it of refund was text. "
    told += "It is now a decimal, and the rule is adapted to that."
    assert [finding.found for finding in corrected_rules(control)] == [told]
    mended = replace(control.applied, policy=forbidding('context.args.it == decimal("999.5")'))
    assert plan(control, mended).warnings == plan(control, control.applied).warnings == [told]


def test_an_unchanged_policy_applies_again_and_a_changed_one_must_fit_the_new_types():
    policy = forbidding(r'context.args.it == "\"prod\""')
    scene = upgraded(refund(REFERENCE), policy).apply()
    assert scene.given(propose(it="prod")).op().rule == "no"
    with pytest.raises(RefusalError, match="no looks for quotes"):
        scene.apply(policy=policy + "// changed")


def test_a_policy_that_an_old_decider_would_not_load_waits_for_the_switch():
    policy = forbidding('context.args.it == decimal("999.5")')
    with pytest.raises(RefusalError, match="not_upgraded"):
        started(refund(DECIMAL), policy=policy, switched=False)


def test_a_forbid_on_the_spelling_that_was_sent_still_holds():
    spec = refund({"type": "string"}, {"x-remit-respelt": True})
    scene = upgraded(spec, forbidding('context.args.it == "https://evil.example"'))
    scene.given(propose(it="https://evil.example"))
    as_read = value({"it": "https://evil.example/"})
    scene.given(ReportFacts(key(), 1, "refused", value(""), as_read), by=WORKER)
    assert scene.op().rule == "no"


def test_a_call_that_was_told_apart_by_its_spelling_is_not_made_again(monkeypatch):
    once = (Limit("once", 1, by="it"),)
    scene = started(refund(DECIMAL, limits=once), switched=False)
    with monkeypatch.context() as as_it_was:
        as_it_was.setattr(Contract, "normal", lambda _, args: args)
        scene.given(propose(it="999.50")).deliver_all()
    scene.change(Switched(FORMAT)).restart()

    scene.when(propose(it="999.50")).then(Skipped)
    scene.when(propose(it=999.5)).then(Skipped)
    again = scene.given(propose(step="again", it="999.50")).deliver_all().op("again")
    assert (again.rule, again.repeats) == ("limit:once", 1)
