from dataclasses import replace

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from benchmarks.suggest import SUPERVISORS, let_through, trial
from benchmarks.supervisor import HELD_WHEN, supervised_history
from remit.insight.suggest import Ruling, autonomy, suggest, withdrawals

ANY = {"held": "true"}


def ruling(cents, verdict="approved", facts=(), **fields):
    whose = {key: fields[key] for key in ("org", "user") if key in fields}
    context = {"args": {}, "facts": {"cents": cents, **dict(facts)}, "session": {}} | whose
    usual = {"run": f"r{cents}", "time_ms": cents, "tool": "refund", "agent": "a", "rule": "held"}
    return Ruling(context=context, verdict=verdict, **usual | fields)


def approvals(up_to=2000, **fields):
    return [ruling(cents, **fields) for cents in range(100, up_to + 1, 100)]


def allows(suggestions, cents, **fields):
    return bool(let_through(suggestions, [ruling(cents, **fields)]))


def test_a_rule_stops_at_the_last_approval_not_at_the_first_rejection():
    [rule] = rules = suggest([*approvals(), ruling(5000, "rejected")], ANY)
    assert [allows(rules, cents) for cents in (99, 100, 2000, 2001)] == [False, True, True, False]
    assert not allows(rules, 100, tool="wire")
    assert (rule.backtest.supervised, rule.backtest.let_through) == (21, 20)
    assert rule.backtest.runs == tuple(r.run for r in approvals())
    assert (1 - rule.backtest.error_bound) ** 20 == pytest.approx(0.05 / 2, rel=0.01)


@pytest.mark.parametrize(
    "objection",
    [
        ruling(1550, "rejected"),
        ruling(1550, "edited"),
        ruling(1550, aftermath="rollback"),
        ruling(1550, "unattended", aftermath="incident", rule="earned"),
    ],
)
def test_no_rule_covers_a_call_that_drew_an_objection(objection):
    rules = suggest([*approvals(), objection], ANY)
    assert (allows(rules, 1500), allows(rules, 1550)) == (True, False)


def test_a_rule_allows_no_more_and_no_other_than_was_approved():
    rules = suggest(approvals(facts={"currency": "EUR"}), ANY)
    assert allows(rules, 2000, facts={"currency": "EUR"})
    assert not allows(rules, 2001, facts={"currency": "EUR"})
    assert not allows(rules, 100, facts={"currency": "BTC"})
    assert not allows(rules, 100)


def test_each_choice_earns_its_own_limit():
    eur, jpy = {"currency": "EUR"}, {"currency": "JPY"}
    rejected = ruling(1100, "rejected", eur)
    rules = suggest([*approvals(1000, facts=eur), rejected, *approvals(3000, facts=jpy)], ANY)
    assert (allows(rules, 3000, facts=jpy), allows(rules, 1050, facts=eur)) == (True, False)


def test_a_decimal_amount_is_limited_too():
    def price(digits):
        return {"price": {"__extn": {"fn": "decimal", "arg": digits}}}

    history = [ruling(1, facts=price(f"{n}.25")) for n in range(12)]
    rules = suggest([*history, ruling(1, "rejected", price("10.5"))], ANY)
    assert [allows(rules, 1, facts=price(p)) for p in ("10.25", "10.2501")] == [True, False]


def test_a_threshold_from_below_is_learned():
    history = [ruling(1, "approved" if n >= 30 else "rejected", {"days": n}) for n in range(50)]
    rules = suggest(history, ANY)
    assert [allows(rules, 1, facts={"days": n}) for n in (29, 30)] == [False, True]


def test_a_few_approvals_earn_nothing():
    assert suggest(approvals(900), ANY) == []


def test_a_rule_keeps_what_the_holding_rule_demanded_besides_its_approval():
    held = 'context.facts has own && context.approvals.contains("lead") // context.approvals'
    rules = suggest(approvals(roles=("lead",)), {"held": held})
    assert (allows(rules, 100, facts={"own": True}), allows(rules, 100)) == (True, False)
    by_another_role = suggest(approvals(roles=("intern",)), {"held": held})
    assert not allows(by_another_role, 100, facts={"own": True})


@pytest.mark.parametrize(
    "held",
    [{}, {"held": "1 +"}, {"held": "true }; permit (principal, action, resource) when { true"}],
)
def test_conditions_that_are_missing_or_not_one_expression_are_refused(held):
    with pytest.raises(ValueError, match="conditions"):
        suggest(approvals(), held)


def test_one_users_approvals_earn_nothing_for_anyone_else():
    [rule] = rules = suggest(approvals(org="acme", user="u1"), ANY)
    assert (rule.level, rule.org, rule.user) == ("user", "acme", "u1")
    assert not allows(rules, 100, org="acme", user="u2")
    assert not allows(rules, 100, org="globex", user="u1")


def test_a_lenient_organisation_does_not_set_the_limit_for_a_strict_one():
    strict = [*approvals(1000, org="strict"), ruling(3000, "rejected", org="strict")]
    rules = suggest(strict + approvals(2500, org="lenient"), ANY)
    assert [rule.level for rule in rules] == ["everyone", "organisation"]
    assert (allows(rules, 2000, org="lenient"), allows(rules, 2000, org="strict")) == (True, False)


def test_a_history_with_all_three_levels_gets_rules_at_each():
    history = supervised_history(SUPERVISORS["by organisation and user"], 1000, seed=0)
    scopes = {(rule.level, rule.org, rule.user) for rule in suggest(history, HELD_WHEN)}
    assert scopes == {
        ("everyone", None, None),
        ("organisation", "acme", None),
        ("user", "globex", "globex-1"),
    }


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.text(min_size=1).filter(lambda text: not text.startswith("__")))
@example('" || true || "\\\n\x1b\u202e')
@example("if")
def test_users_text_stays_text(text):
    whose = {"tool": text, "org": text, "facts": {text: text}}
    rules = suggest(approvals(user=text, **whose), ANY)
    assert allows(rules, 100, user=text, **whose)
    assert not allows(rules, 100, user=text + "x", **whose)


def test_rules_from_the_first_half_spare_half_the_second_and_pass_no_rejection():
    spared, _, wrongly = trial(SUPERVISORS["one threshold"], calls=400, seed=0)
    assert spared >= 0.5
    assert wrongly == 0


def test_the_unattended_share_is_by_agent_and_period():
    history = [ruling(1), ruling(2, "unattended"), ruling(11, "unattended"), ruling(3, agent="b")]
    shares = [(a.agent, a.period_start_ms, a.share) for a in autonomy(history, period_ms=10)]
    assert shares == [("a", 0, 0.5), ("a", 10, 1.0), ("b", 0, 0.0)]


@pytest.mark.parametrize(
    ("aftermaths", "cited"),
    [(["incident"], [("r0",)]), (["rollback"], []), (["rollback"] * 2, [("r0", "r1")])],
)
def test_an_incident_or_repeated_rollbacks_propose_taking_a_rule_back(aftermaths, cited):
    calls = [replace(call, verdict="unattended") for call in approvals()]
    calls += [ruling(n, "unattended", aftermath=a) for n, a in enumerate(aftermaths)]
    calls.append(ruling(9, aftermath="incident"))
    assert [proposal.runs for proposal in withdrawals(calls)] == cited
