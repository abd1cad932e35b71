import pytest

from remit.kernel.timing import MAX_ORDERS
from remit.schemas import operations as e
from remit.schemas.control import Halted, Resumed
from remit.schemas.keys import WORKER
from remit.schemas.partitions import Greet, Offer, Wake
from tests.kernel.scene import AGENT, LEAD, START_MS, propose, tool, value
from tests.kernel.steps import (
    FACTS,
    KEY,
    ambiguous,
    claim,
    claimed_again,
    executing,
    proposed,
    report,
    started,
)

PARTITION = {"by": WORKER, "session": "_partition/0"}


def test_a_claim_is_granted_one_numbered_attempt_with_a_deadline():
    granted = e.AttemptGranted(
        key=KEY,
        attempt=1,
        claim="claim",
        worker=WORKER,
        granted_ms=START_MS,
        deadline_ms=START_MS + 12_000,
        due_ms=START_MS + 13_000,
    )
    (order,) = proposed().when(claim(), by=WORKER).then(granted).ordering("grant").orders
    assert (order.args, order.claim) == (value({"cents": 5}), "claim")


def test_a_second_claim_is_declined():
    executing().when(claim(), by=WORKER).then_refused("not_claimable").ordering("declined")


def test_only_a_worker_with_the_tools_version_claims():
    proposed().when(claim(version="refund-2"), by=WORKER).then_refused("wrong_tool_version")


@pytest.mark.parametrize("by", [AGENT, LEAD])
def test_only_workers_claim_and_report_and_only_deciders_wake(by):
    proposed().when(claim(), by=by).then_refused("only_workers_report").ordering()
    executing().when(report("done"), by=by).then_refused("only_workers_report")
    executing().when(Wake("Op", KEY), by=by).then_refused("only_the_decider")


def test_an_attempt_that_was_never_granted_cannot_succeed():
    proposed().when(report("done"), by=WORKER).then_refused("stale_report")


def test_a_refusal_is_final():
    executing().when(report("refused"), by=WORKER).then(e.Failed(KEY, value("refused")))


def waits_ms(scene, outcome, count):
    for attempt in range(1, count + 1):
        failed = scene.when(report(outcome, attempt), by=WORKER).event(e.AttemptFailed)
        scene.when(claim(), by=WORKER).then_refused("not_claimable")
        yield failed.due_ms - scene.now_ms
        claimed_again(scene)


@pytest.mark.parametrize("receiver", ["fence", "idempotent", "lookup", "none"])
def test_retries_back_off_up_to_the_attempt_cap(receiver):
    scene = executing(receiver=receiver, attempts=4)
    for wait_ms, least_ms in zip(waits_ms(scene, "retry", 3), (500, 1000, 2000), strict=True):
        assert least_ms <= wait_ms <= 1.25 * least_ms
    scene.when(report("retry", 4), by=WORKER).then(e.Failed(KEY, value("retry")))


def test_unsent_attempts_back_off_and_do_not_count():
    assert list(waits_ms(executing(attempts=1), "unsent", 4))[-1] >= 4000


def test_the_receivers_own_wait_is_obeyed():
    executing().when(report("retry", retry_after_ms=60_000), by=WORKER).then(
        e.AttemptFailed(KEY, 1, value("retry"), START_MS + 60_000)
    )


def test_a_negative_counts_only_for_the_current_attempt_and_a_success_from_any():
    scene = claimed_again(executing().given(report("retry"), by=WORKER))
    scene.when(report("retry", attempt=1), by=WORKER).then_refused("stale_report")
    scene.when(report("done", attempt=1), by=WORKER).then(e.Executed)
    scene.when(report("done", attempt=1), by=WORKER).then()
    scene.when(report("done", attempt=2), by=WORKER).then(e.DuplicateDetected(KEY, 2))


def test_a_report_counts_however_late_it_comes():
    scene = executing()
    late = scene.record(report("done"), by=WORKER)
    scene.now_ms += 86_400_000
    scene.receives(late).then(e.Executed)


@pytest.mark.parametrize("scope", [("all", ""), ("agent", "support"), ("tool", "refund")])
def test_a_halt_refuses_claims_and_its_end_orders_the_work_again(scope):
    scene = proposed().change(Halted(*scope))
    scene.when(claim(), by=WORKER).then_refused("halted")
    scene.at_next_timer().then(e.Dispatched).ordering()
    scene.change(Resumed(*scope)).after(0).then(e.Dispatched).ordering("hint")
    scene.when(claim(), by=WORKER).then(e.AttemptGranted)


def test_a_halt_of_something_else_stops_nothing():
    scene = proposed().change(Halted("agent", "sales")).change(Halted("tool", "support"))
    scene.when(claim(), by=WORKER).then(e.AttemptGranted)


@pytest.mark.parametrize(
    "waiting",
    [proposed, ambiguous, lambda: proposed(safety="read"), lambda: proposed(facts_schema=FACTS)],
    ids=["hint", "probe", "read", "facts"],
)
def test_restarts_order_work_again_without_using_up_its_tries(waiting):
    scene = waiting()
    while not scene.op().tries:
        scene.at_next_timer()
    before = scene.op()
    for _ in range(2 * MAX_ORDERS):
        scene.now_ms += 1
        assert len(scene.restart().orders) == 1
    assert scene.op() == before


def test_work_that_no_worker_takes_is_escalated_and_still_offered():
    scene = proposed()
    for _ in range(MAX_ORDERS - 2):
        scene.at_next_timer().then(e.Dispatched).ordering("hint")
    scene.at_next_timer().then(e.Dispatched, e.Escalated)
    scene.given(Greet(), **PARTITION).after(0).then(e.Dispatched).ordering("hint")


def test_a_read_needs_no_claim_and_is_simply_tried_again():
    scene = started(tool(safety="read", receiver="none"))
    scene.when(propose(cents=5)).ordering("read")
    scene.when(claim(), by=WORKER).then_refused("not_claimable")
    scene.when(report("unknown"), by=WORKER).then(e.AttemptFailed)
    scene.at_next_timer().ordering("read")
    scene.when(report("done", attempt=2), by=WORKER).then(e.Executed)


def offered(**spec):
    return started(tool(**spec)).given(Offer("refund-1", "ids", 2, START_MS + 1_000), **PARTITION)


def test_each_offered_claim_is_used_once():
    scene = offered()
    orders = [scene.when(propose(step=step, cents=5)).orders[0] for step in "abc"]
    expected = [("grant", "ids.0"), ("grant", "ids.1"), ("hint", "")]
    assert [(order.kind, order.claim) for order in orders] == expected


def test_an_offer_is_not_used_late_after_a_takeover_in_a_halt_or_where_doubt_needs_a_human():
    lapsed, restarted = offered(), offered()
    lapsed.after(1_001)
    restarted.restart()
    for scene in (lapsed, restarted, offered(receiver="none")):
        scene.when(propose(cents=5)).ordering("hint")
    offered().change(Halted("all")).when(propose(cents=5)).ordering()
