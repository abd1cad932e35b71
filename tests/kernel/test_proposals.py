import pytest

from remit.kernel.rules.operations import proposals
from remit.schemas import operations as e
from remit.schemas.control import NOTIFY, Revoked
from remit.schemas.intents import Propose, ReportFacts, Withdraw
from remit.schemas.keys import WORKER
from remit.schemas.payloads import wrap
from remit.schemas.tasks import StartRun
from tests.kernel.scene import (
    AGENT,
    CLERK,
    LEAD,
    OTHER_AGENT,
    START_MS,
    TASK,
    Scene,
    propose,
    tool,
    value,
)
from tests.kernel.steps import (
    FACTS,
    KEY,
    TIERS,
    claim,
    executing,
    facts,
    proposed,
    report,
    started,
)


def test_a_permitted_write_is_only_hinted_at():
    started().when(propose(cents=5)).then(
        e.Proposed, e.Authorised(KEY, "all", 0), e.Dispatched(KEY, START_MS + 5_000)
    ).ordering("hint")


def test_what_no_rule_permits_is_denied():
    started(policy="").when(propose(cents=5)).then(
        e.Proposed, e.Denied(KEY, "default-deny", value("No rule permits it."))
    ).ordering()


def test_a_proposal_needs_a_task():
    Scene().when(propose(cents=5)).then_refused("unknown_task")


def test_a_later_run_fences_the_earlier_and_cancels_nothing():
    scene = executing().given(StartRun(TASK))
    scene.when(propose(step="other", cents=5)).then_refused("run_fenced")
    scene.when(report("done"), by=WORKER).then(e.Executed)


def test_only_an_agent_proposes_and_only_in_its_own_sessions():
    started().when(propose(cents=5), by=LEAD).then_refused("only_agents_act")
    started().when(StartRun(TASK), by=OTHER_AGENT).then_refused("session_not_granted")
    Scene().when(StartRun(TASK), session="_limit/daily").then_refused("reserved_session")


@pytest.mark.parametrize("name", ["missing", "refund.undo", NOTIFY])
def test_an_agent_cannot_call_an_unknown_tool_an_undo_or_a_notice(name):
    scene = started(tool(), tool("refund.undo"), tool(NOTIFY))
    scene.when(propose(name, cents=5)).then_refused("unknown_tool")


@pytest.mark.parametrize(
    ("args", "code"),
    [
        (b"{}", "invalid_arguments"),
        (b"[5]", "invalid_arguments"),
        (b'{"cents":"5"}', "invalid_arguments"),
        (b'{"cents":true}', "invalid_arguments"),
        (b'{"cents":5,"x":[{"__entity":1}]}', "invalid_arguments"),
        (b'{"cents": 5}', "bad_payload"),
        (b'{"cents":5.0}', "bad_payload"),
        (b'{"cents":5,"cents":6}', "bad_payload"),
        (b'{"cents":NaN}', "bad_payload"),
        (b'{"cents":99999999999999999999}', "bad_payload"),
        (b"[" * 10_000, "bad_payload"),
        (b"1" * 40_000, "payload_too_large"),
    ],
    ids=lambda each: str(each[:30]),
)
def test_arguments_that_do_not_fit_are_refused_and_use_up_no_name(args, code):
    scene = started()
    scene.when(Propose(TASK, 1, "step", "refund", wrap(args))).then_refused(code)
    scene.when(propose(cents=5)).then(e.Proposed, e.Authorised, e.Dispatched)


def test_proposing_again_gives_the_recorded_result_and_orders_nothing():
    scene = executing().given(report("done"), by=WORKER)
    skipped = scene.when(propose(cents=5)).then(e.Skipped).ordering().event(e.Skipped)
    assert (skipped.status, skipped.result) == ("executed", value("done"))


def test_the_same_name_with_other_arguments_or_another_tool_is_a_conflict():
    scene = started(tool(), tool("credit")).given(propose(cents=5))
    scene.when(propose(cents=6)).then_refused("key_conflict")
    scene.when(propose("credit", cents=5)).then_refused("key_conflict")


@pytest.mark.parametrize(
    ("cap", "code"), [("MAX_OPERATIONS", "session_full"), ("MAX_IN_FLIGHT", "too_many_in_flight")]
)
def test_a_session_at_its_cap_refuses_new_work_and_still_takes_reports(monkeypatch, cap, code):
    monkeypatch.setattr(proposals, cap, 1)
    scene = executing()
    scene.when(propose(step="more", cents=5)).then_refused(code)
    scene.when(report("done"), by=WORKER).then(e.Executed)


def test_a_tool_outside_the_agents_grant_is_denied():
    scene = started().grant(AGENT, tools=("get_*",))
    denied = scene.when(propose(cents=5)).then(e.Proposed, e.Denied).event(e.Denied)
    assert denied.rule == "tool-not-granted"


def test_revoking_a_key_stops_what_it_had_proposed():
    scene = proposed().change(Revoked(f"{AGENT}:1"))
    then = scene.when(claim(), by=WORKER).then(e.Denied).ordering("declined")
    assert then.event(e.Denied).rule == "key-revoked"


def test_spend_counts_what_is_in_flight_and_forgets_what_failed():
    policy = """@unattended permit (principal, action, resource)
        when { context.spent + context.cost <= 100 };"""
    scene = started(tool(cost="cents"), policy=policy).given(propose(cents=60))
    scene.when(propose(step="second", cents=60)).then(e.Proposed, e.Denied)
    scene.given(claim(), report("refused"), by=WORKER)
    scene.when(propose(step="third", cents=60)).then(e.Proposed, e.Authorised, e.Dispatched)


def test_policy_sees_repeats_notes_and_untrusted_reads():
    policy = """permit (principal, action == Action::"read", resource);
        @unattended permit (principal, action == Action::"refund", resource)
        when { context.repeats == 1 && context.untrusted
            && context.session has price && context.session.price == 7 };"""
    reader = tool("read", safety="read", untrusted=True)
    scene = started(tool(), reader, policy=policy, notes_schema=FACTS.replace('["price"]', "[]"))
    scene.when(propose(step="early", cents=5)).then(e.Proposed, e.Denied)
    noted = report("done", notes=value([["set_once", "price", 7], ["set_once", "price", 8]]))
    scene.given(propose("read", cents=0)).given(noted, by=WORKER)
    scene.when(propose(step="second", cents=5)).then(e.Proposed, e.Authorised, e.Dispatched)
    scene.when(propose(step="third", cents=5)).then(e.Proposed, e.Denied)


def test_policy_waits_for_the_facts_of_this_round():
    scene = started(tool(facts_schema=FACTS), policy=TIERS)
    scene.when(propose(cents=5)).then(e.Proposed, e.FactsOrdered).ordering("facts")
    scene.when(facts(1), by=AGENT).then_refused("only_workers_report")
    scene.when(facts(1, number=2), by=WORKER).then_refused("stale_report")
    scene.when(facts(1), by=WORKER).then(e.FactsFetched, e.Authorised, e.Dispatched)


def test_facts_that_keep_failing_fail_the_operation():
    scene, failure = proposed(facts_schema=FACTS, attempts=2), value("down")
    scene.when(ReportFacts(KEY, 1, "unknown", failure), by=WORKER).then()
    scene.at_next_timer().then(e.FactsOrdered).ordering("facts")
    scene.when(ReportFacts(KEY, 1, "unknown", failure), by=WORKER).then(e.Failed(KEY, failure))


def test_its_agent_or_an_operator_withdraws_an_unsent_operation():
    proposed().when(Withdraw(KEY)).then(e.Withdrawn(KEY, AGENT))
    proposed().when(Withdraw(KEY), by=LEAD).then(e.Withdrawn(KEY, LEAD))
    proposed().when(Withdraw(KEY), by=CLERK).then_refused("role_not_granted")
    proposed().when(Withdraw(KEY), by=OTHER_AGENT).then_refused("only_humans_supervise")
    executing().when(Withdraw(KEY)).then_refused("not_withdrawable")
    started().when(Withdraw(KEY)).then_refused("unknown_operation")
