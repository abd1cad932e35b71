"""The receiver table, row by row."""

import pytest

from remit.kernel.timing import MAX_ORDERS
from remit.schemas import operations as e
from remit.schemas.control import NOTIFY
from remit.schemas.intents import Report, RequestLease, Resolve
from remit.schemas.keys import WORKER
from tests.kernel.scene import AGENT, CLERK, LEAD, START_MS, propose, tool, value
from tests.kernel.steps import (
    KEY,
    TIERS,
    ambiguous,
    claim,
    claimed_again,
    executing,
    probed,
    report,
    started,
)

SETTLED_MS = START_MS + 2_000 + 10_000 + 30_000 + 1_000  # delivery, time-out, settle, skew


def test_no_report_by_the_deadline_is_a_doubt():
    scene = executing()
    scene.after(12_999).then()
    scene.after(1).then(e.BecameAmbiguous, e.ProbeOrdered).ordering("probe")


@pytest.mark.parametrize("receiver", ["fence", "lookup", "none"])
def test_a_doubt_blocks_another_attempt_until_a_late_report_settles_it(receiver):
    scene = ambiguous(receiver=receiver)
    scene.when(claim(), by=WORKER).then_refused("not_claimable")
    scene.when(report("done"), by=WORKER).then(e.Executed)


def test_a_fence_proves_absence_at_once():
    ambiguous(receiver="fence").when(probed("absent", START_MS), by=WORKER).then(e.AttemptFailed)


def test_a_look_up_proves_absence_only_if_it_was_issued_after_the_settle_time():
    scene = ambiguous()
    scene.now_ms = SETTLED_MS + 60_000
    scene.when(probed("absent", SETTLED_MS - 1), by=WORKER).then(e.ProbeAnswered)
    scene.when(probed("absent", SETTLED_MS), by=WORKER).then(e.AttemptFailed)


def test_a_look_up_that_finds_it_counts_at_once():
    then = ambiguous().when(probed("found", START_MS), by=WORKER).then(e.Executed)
    assert then.event(e.Executed).evidence == "probe"


def test_a_long_settle_time_takes_few_probes_and_one_right_at_its_end():
    scene, probes = ambiguous(settle_ms=86_400_000), 1
    while not scene.at_next_timer().event(e.ProbeOrdered).conclusive:
        probes += 1
    assert probes < 25
    assert scene.now_ms == SETTLED_MS - 30_000 + 86_400_000


def test_an_earlier_attempts_probe_says_nothing_of_this_one():
    scene = ambiguous(receiver="fence").given(probed("absent", START_MS), by=WORKER)
    claimed_again(scene).given(report("unknown", attempt=2), by=WORKER)
    scene.when(probed("absent", START_MS, attempt=1), by=WORKER).then_refused("stale_report")


def test_absent_attempts_count_towards_the_cap():
    scene = ambiguous(receiver="fence", attempts=1)
    scene.when(probed("absent", START_MS), by=WORKER).then(e.Failed)


def test_a_landing_after_all_is_an_incident_and_gets_its_receipt():
    scene = ambiguous(attempts=1).given(probed("absent", SETTLED_MS), by=WORKER)
    scene.when(report("done"), by=WORKER).then(e.DuplicateDetected(KEY, 1), e.Executed)


def test_probes_that_cannot_tell_call_a_human_and_go_on():
    scene = ambiguous(receiver="fence")
    for _ in range(MAX_ORDERS - 1):
        scene.at_next_timer().then(e.ProbeOrdered)
    scene.at_next_timer().then(e.ProbeOrdered, e.Escalated)
    scene.at_next_timer().then(e.ProbeOrdered, e.Reminded).ordering("probe")


@pytest.mark.parametrize("outcome", ["refused", "retry", "unsent", "unknown"])
def test_a_failed_resend_stays_ambiguous(outcome):
    scene = claimed_again(ambiguous(receiver="idempotent"))
    scene.when(report(outcome, attempt=2), by=WORKER).then(e.BecameAmbiguous)


def test_two_successes_under_one_idempotency_key_are_no_incident():
    scene = claimed_again(ambiguous(receiver="idempotent"))
    scene.when(report("done", attempt=2), by=WORKER).then(e.Executed)
    scene.when(report("done", attempt=1), by=WORKER).then()


def test_a_resend_is_granted_only_if_it_must_land_inside_the_window():
    def claimed_at(since_ms):
        scene = ambiguous(receiver="idempotent", window_ms=100_000)
        scene.after(since_ms)
        return scene.when(claim(), by=WORKER)

    scene = ambiguous(receiver="idempotent", window_ms=100_000)
    scene.at_next_timer().ordering("hint")
    scene.now_ms = START_MS + 57_001
    scene.when(claim(), by=WORKER).then_refused("not_claimable")
    scene.after(0).then(e.Escalated)
    claimed_at(57_000).then(e.AttemptGranted)


def test_resends_stop_at_the_attempt_cap():
    scene = claimed_again(ambiguous(receiver="idempotent", attempts=2))
    scene.given(report("unknown", attempt=2), by=WORKER).at_next_timer().then(e.Escalated)


def test_a_resend_that_policy_now_forbids_goes_to_a_human_and_is_not_called_denied():
    scene = ambiguous(receiver="idempotent")
    scene.at_next_timer()
    scene.apply(policy="").when(claim(), by=WORKER).then(e.Escalated).ordering("declined")


def test_with_no_help_from_the_receiver_a_human_is_called_and_reminded():
    scene = executing(receiver="none")
    scene.when(report("unknown"), by=WORKER).then(e.BecameAmbiguous, e.Escalated).ordering()
    scene.at_next_timer().then(e.Reminded).ordering()


def test_only_an_operator_resolves_and_only_the_attempt_in_doubt():
    scene, happened = ambiguous(receiver="none"), Resolve(KEY, 1, True)
    scene.when(happened, by=AGENT).then_refused("only_humans_supervise")
    scene.when(happened, by=CLERK).then_refused("role_not_granted")
    scene.when(Resolve(KEY, 2, True), by=LEAD).then_refused("changed_since_shown")
    scene.when(happened, by=LEAD).then(e.Resolved(KEY, 1, True, LEAD), e.Executed)
    scene.when(happened, by=LEAD).then_refused("not_ambiguous")


@pytest.mark.parametrize(("retry", "ending"), [(True, e.AttemptFailed), (False, e.Failed)])
def test_did_not_happen_counts_only_if_it_was_sent_after_the_settle_time(retry, ending):
    scene, absent = ambiguous(receiver="none"), Resolve(KEY, 1, False, retry)
    scene.when(absent, by=LEAD).then_refused("may_still_land")
    delayed = scene.record(absent, by=LEAD)
    scene.now_ms = SETTLED_MS
    scene.receives(delayed).then_refused("may_still_land")
    scene.when(absent, by=LEAD).then(e.Resolved, ending)


def test_a_notice_in_doubt_calls_nobody_and_is_no_incident_if_it_arrived():
    scene = started(tool(), tool(NOTIFY, args_schema="{}", receiver="none"), policy=TIERS)
    (hint,) = scene.when(propose(cents=500)).orders
    scene.given(RequestLease(hint.key, hint.tool_version, "claim"), by=WORKER)
    scene.at_next_timer().then(e.BecameAmbiguous, e.Failed)
    scene.when(Report(hint.key, 1, "done", value(None)), by=WORKER).then(e.Executed)
