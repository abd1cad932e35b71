"""Keys, approvals and facts must be valid when the attempt is granted."""

import pytest
from msgspec.structs import replace

from remit.schemas import operations as e
from remit.schemas.control import Granted, Halted, Limit, Resumed, Revoked
from remit.schemas.intents import Resolve, Withdraw
from remit.schemas.keys import WORKER
from remit.schemas.limits import ReleaseRequested, ReservationRequested
from remit.schemas.tasks import StartRun
from tests.kernel.scene import AGENT, FINANCE, LEAD, TASK, propose, tool, value
from tests.kernel.steps import (
    FACTS,
    KEY,
    ambiguous,
    approve,
    claim,
    executing,
    facts,
    pending,
    probed,
    proposed,
    report,
    started,
)

CHEAP = """@id("cheap") @unattended permit (principal, action == Action::"refund", resource)
    when { context.facts.price < 10 };"""
BOTH = """permit (principal, action, resource)
    when { context.approvals.containsAll(["supervisor", "finance"]) };"""
LEADS_KEY = {"key_id": f"{LEAD}:1", "roles": ("supervisor",)}


def approved():
    scene = pending()
    return scene.given(approve(scene), by=LEAD)


@pytest.mark.parametrize(
    ("change", "why"),
    [
        (Revoked(f"{LEAD}:1"), "their key was revoked"),
        (Granted(**LEADS_KEY, expires_ms=1), "their key has expired"),
        (Granted(**LEADS_KEY, sessions=("other-*",)), "their key no longer allows it"),
        (Granted(key_id=f"{LEAD}:1", roles=("finance",)), "their key no longer allows it"),
    ],
)
def test_an_approval_lapses_with_the_key_that_gave_it(change, why):
    scene = approved().change(change)
    scene.restart()
    scene.when(claim(), by=WORKER).then(e.ApprovalLapsed(KEY, LEAD, why), e.Held)


def test_before_the_switch_it_lapses_too_in_words_that_the_last_release_can_read():
    scene = started(tool(), policy=BOTH, switched=False).given(propose(cents=5))
    scene.given(approve(scene), by=LEAD).given(approve(scene), by=FINANCE)
    scene.change(Revoked(f"{LEAD}:1")).when(claim(), by=WORKER).then(e.ApprovalsVoided, e.Held)


def test_only_the_lapsed_approval_is_asked_for_again():
    scene = pending(BOTH)
    scene.given(approve(scene), by=LEAD).change(Revoked(f"{LEAD}:1"))
    scene.when(approve(scene), by=FINANCE).then(e.ApprovalLapsed, e.Approved, e.Held)
    assert scene.op().roles == ("supervisor",)


def test_signing_out_takes_back_no_approval_but_revoking_a_later_sign_in_does():
    for is_revoked, events in (False, [e.AttemptGranted]), (True, [e.ApprovalLapsed, e.Held]):
        visit = Granted(**LEADS_KEY, account="at the provider")
        scene = pending().change(visit)
        scene.given(approve(scene), by=LEAD).change(replace(visit, expires_ms=1))
        scene.change(replace(visit, key_id=f"{LEAD}:2"))
        if is_revoked:
            scene.change(Revoked(f"{LEAD}:2"))
        scene.when(claim(), by=WORKER).then(*events)


def test_a_write_whose_agents_key_has_expired_needs_a_newer_key_or_a_human():
    scene = proposed().grant(AGENT, expires_ms=1)
    assert scene.when(claim(), by=WORKER).event(e.Held).rule == "key-expired"
    scene.given(approve(scene), by=LEAD).when(claim(), by=WORKER).then(e.AttemptGranted)

    scene = proposed().grant(AGENT, expires_ms=1).change(Granted(key_id=f"{AGENT}:2"))
    scene.when(claim(), by=WORKER).then(e.AttemptGranted)


def test_a_write_is_denied_once_its_agent_has_lost_the_session():
    scene = proposed().grant(AGENT, sessions=("other-*",))
    assert scene.when(claim(), by=WORKER).event(e.Denied).rule == "session-not-granted"


def with_facts(**spec):
    scene = started(tool(facts_schema=FACTS, **spec), policy=CHEAP).given(propose(cents=5))
    return scene.given(facts(1), by=WORKER)


def aged(scene):
    scene.now_ms += 10_001


def halted_and_resumed(scene):
    scene.change(Halted("all")).change(Resumed("all")).after(0)


def retried(scene):
    scene.given(claim(), report("retry"), by=WORKER).at_next_timer()


@pytest.mark.parametrize("delay", [aged, halted_and_resumed, retried])
def test_facts_are_fetched_again_before_a_later_attempt(delay):
    unchanged, changed = with_facts(), with_facts()
    for scene in unchanged, changed:
        delay(scene)
        scene.when(claim(), by=WORKER).then().ordering("facts", "declined")

    unchanged.when(facts(1, 2), by=WORKER).then(e.FactsRechecked(KEY, 2, False), e.Dispatched)
    unchanged.when(claim(), by=WORKER).then(e.AttemptGranted)
    changed.when(facts(99, 2), by=WORKER).then(e.FactsRechecked, e.FactsFetched, e.Denied)


def test_facts_within_their_tools_maximum_age_are_used_as_they_are():
    aged(scene := with_facts(facts_max_age_ms=60_000))
    scene.when(claim(), by=WORKER).then(e.AttemptGranted)


def test_facts_date_from_when_they_were_sent():
    scene = started(tool(facts_schema=FACTS), policy=CHEAP).given(propose(cents=5))
    late = scene.record(facts(1), by=WORKER)
    aged(scene)
    scene.receives(late)
    scene.when(claim(), by=WORKER).then().ordering("facts", "declined")


def test_facts_that_cannot_be_fetched_again_delay_the_write_and_then_call_a_human():
    aged(scene := with_facts())
    while not scene.op().escalated:
        scene.when(claim(), by=WORKER).then().ordering("facts", "declined")
        scene.when(replace(facts(1, 2), outcome="unknown"), by=WORKER).then()
        scene.at_next_timer()
    scene.given(facts(1, 2), by=WORKER).when(claim(), by=WORKER).then(e.AttemptGranted)


def test_a_read_that_waited_is_judged_on_new_facts():
    halted_and_resumed(scene := with_facts(safety="read"))
    scene.when(facts(99, 2), by=WORKER).then(e.FactsRechecked, e.FactsFetched, e.Denied)


def test_a_write_in_doubt_is_sent_again_only_on_the_same_facts():
    for price, events in (1, [e.FactsRechecked, e.Dispatched]), (2, [e.Escalated]):
        scene = with_facts(receiver="idempotent").given(claim(), report("unknown"), by=WORKER)
        scene.at_next_timer().ordering("hint")
        scene.when(claim(), by=WORKER).then().ordering("facts", "declined")
        scene.when(facts(price, 2), by=WORKER).then(*events)


def test_changed_facts_move_the_share_of_a_limit_that_rests_on_them():
    aged(scene := with_facts(limits=(Limit("spend", 5, sum="facts.price"),)).deliver_all())
    moved = e.Authorised, ReleaseRequested, ReservationRequested
    scene.when(facts(5, 2), by=WORKER).then(e.FactsRechecked, e.FactsFetched, *moved)
    scene.deliver_all().when(claim(), by=WORKER).then(e.AttemptGranted)


@pytest.mark.parametrize("outcome", ["refused", "retry", "unknown"])
def test_an_untrusted_tools_error_makes_the_session_untrusted(outcome):
    for untrusted in False, True:
        scene = executing(untrusted=untrusted).given(report(outcome), by=WORKER)
        scene.restart()
        assert scene.session().head.untrusted is untrusted


@pytest.mark.parametrize("late", [report("done"), probed("found", 0)], ids=["report", "probe"])
def test_notes_that_come_after_a_human_said_it_happened_are_kept(late):
    scene = ambiguous().given(Resolve(KEY, 1, happened=True), by=LEAD)
    noting = replace(late, notes=value([["set", "paid", True]]))
    scene.when(noting, by=WORKER).then(e.Noted(value({"paid": True})))


def test_a_repeated_report_does_not_set_its_notes_again():
    noting = report("done", notes=value([["set", "paid", True]]))
    scene = executing().given(noting, by=WORKER)
    scene.when(replace(noting, notes=value([["set", "paid", False]])), by=WORKER).then()


def test_a_fenced_run_cannot_withdraw_its_successors_step():
    scene = pending().given(StartRun(TASK))
    scene.when(Withdraw(KEY, run=1)).then_refused("run_fenced")
    scene.when(Withdraw(KEY, run=2)).then(e.Withdrawn)
