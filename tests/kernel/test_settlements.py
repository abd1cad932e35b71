"""Writes that finish later: accepted, then confirmed or bounced, in whatever order word comes."""

import itertools

import pytest

from remit.schemas import operations as e
from remit.schemas.catalogue import schema_for
from remit.schemas.control import Limit
from remit.schemas.errors import RefusalError
from remit.schemas.intents import Dismiss, Resolve, Undo, Withdraw
from remit.schemas.keys import WORKER
from remit.schemas.limits import ReleaseRequested
from remit.schemas.restoring import Suspect
from remit.schemas.settlements import (
    Accepted,
    BecameOverdue,
    Bounced,
    BounceDismissed,
    Confirmed,
    PollOrdered,
    ReportSettlement,
    Restated,
    Settle,
)
from remit.schemas.tasks import Complete
from tests.kernel.scene import AGENT, CLERK, LEAD, TASK, Scene, key, propose, tool, value
from tests.kernel.steps import KEY, ambiguous, claim, executing, probed, proposed, report, started

DAY_MS = 86_400_000
LATER = {"confirm_ms": 3 * DAY_MS}
ONCE = (Limit("once", 1, by="cents"),)


def said(outcome, step="step", tools=("refund",), **more):
    return ReportSettlement(key(step), outcome, "callback", tools, **more)


def accepted(**spec):
    return executing(**LATER | spec).given(report("done"), by=WORKER)


def limited():
    return proposed(limits=ONCE, cost="cents", **LATER).deliver_all().given(claim(), by=WORKER)


def test_a_write_that_finishes_later_has_no_receipt_until_it_is_confirmed():
    scene = executing(**LATER)
    scene.when(report("done", notes=value([["set", "paid", True]])), by=WORKER).then(Accepted)
    assert scene.session().head.notes is None
    scene.when(Complete(TASK, 1, value(None))).then_refused("operations_open")
    done = scene.when(said("confirmed"), by=WORKER).then(Confirmed, e.Executed, e.Noted)
    assert done.event(e.Executed).result == value("done")


def test_an_accepted_write_is_never_sent_again_withdrawn_or_undone():
    scene = accepted(receiver="idempotent")
    scene.when(claim(), by=WORKER).then_refused("not_claimable")
    scene.when(report("retry"), by=WORKER).then_refused("stale_report")
    scene.when(Withdraw(KEY)).then_refused("not_withdrawable")
    scene.when(Undo(KEY), by=LEAD).then_refused("not_undoable")
    scene.when(Resolve(KEY, 1, False), by=LEAD).then_refused("not_ambiguous")
    scene.restart().then().ordering()


def test_a_restore_does_not_suspect_an_accepted_write():
    scene = accepted()
    scene.key_of = lambda _: scene.keyring.decider
    scene.when(Suspect(KEY, 0), by=scene.keyring.decider.actor).then()


@pytest.mark.parametrize("outcome", ["confirmed", "bounced"])
def test_only_a_worker_or_an_operator_says_how_a_write_ended(outcome):
    scene = accepted()
    scene.when(said(outcome), by=AGENT).then_refused("only_workers_report")
    scene.when(said(outcome), by=LEAD).then_refused("only_workers_report")
    scene.when(Settle(KEY, outcome), by=AGENT).then_refused("only_humans_supervise")
    scene.when(Settle(KEY, outcome), by=CLERK).then_refused("role_not_granted")


def test_a_callback_settles_only_its_own_tools_writes_and_only_those_that_were_sent():
    accepted().when(said("bounced", tools=("mail",)), by=WORKER).then_refused("not_accepted")
    proposed(**LATER).when(said("confirmed"), by=WORKER).then_refused("not_accepted")
    done_at_once = executing().given(report("done"), by=WORKER)
    done_at_once.when(said("bounced"), by=WORKER).then_refused("not_accepted")
    done_at_once.when(Settle(KEY, "bounced", None, True), by=LEAD).then_refused("not_accepted")


@pytest.mark.parametrize("tool_says", ["done", "unknown", "retry", "refused"])
@pytest.mark.parametrize(
    "order", sorted({*itertools.permutations("tcbb"), *itertools.permutations("tcc")}), ids="".join
)
def test_the_outcome_does_not_depend_on_the_order_or_number_of_callbacks(order, tool_says):
    scene, events = limited(), []
    words = {"t": report(tool_says), "c": said("confirmed"), "b": said("bounced")}
    for word in order:
        events += map(type, scene.when(words[word], by=WORKER).events)
    if scene.op().status == "accepted":  # its probe is asked for the result, and does not answer
        events += map(type, scene.at_next_timer().events)
    if tool_says == "refused" and order[0] == "t":  # the receiver then contradicts its own no
        assert events.count(ReleaseRequested) == 1
        return
    assert scene.op().status == ("bounced" if "b" in order else "executed")
    assert events.count(Bounced) == events.count(ReleaseRequested) == ("b" in order)
    assert events.count(e.Executed) <= 1 and e.DuplicateDetected not in events
    assert (scene.session().head.in_flight, scene.session().head.spent) == (
        0,
        5 * ("b" not in order),
    )


def test_a_bounce_after_success_lets_the_invoice_be_paid_once_more():
    scene = limited().given(report("done"), said("confirmed"), by=WORKER)
    scene.given(propose(step="early", cents=5)).deliver_all()
    bounce = scene.when(said("bounced"), by=WORKER).then(Bounced, ReleaseRequested, e.Failed)
    assert bounce.event(Bounced).after_success
    scene.given(propose(step="again", cents=5)).deliver_all()
    scene.when(said("bounced"), by=WORKER).then()
    scene.given(propose(step="third", cents=5)).deliver_all()
    statuses = [scene.op(step).status for step in ("early", "step", "again", "third")]
    assert statuses == ["denied", "bounced", "approved", "denied"]
    scene.when(Dismiss(KEY), by=LEAD).then(BounceDismissed)


def test_a_confirmation_waits_for_the_tools_own_result():
    scene = executing(**LATER)
    scene.when(said("confirmed"), by=WORKER).then(Confirmed)
    done = scene.when(report("done"), by=WORKER).then(e.Executed)
    assert done.event(e.Executed).result == value("done")


def test_a_confirmed_write_whose_worker_died_gets_its_result_from_the_probe():
    scene = executing(**LATER).given(said("confirmed"), by=WORKER)
    scene.at_next_timer().then(Accepted).ordering("probe")
    scene.when(probed("absent", scene.now_ms + DAY_MS), by=WORKER).then_refused("stale_report")
    done = scene.when(probed("found", scene.now_ms), by=WORKER).then(e.Executed)
    assert done.event(e.Executed).result == value("found")


def test_a_confirmation_ends_a_doubt_that_nothing_else_could():
    scene = ambiguous(receiver="none", **LATER)
    done = scene.when(said("confirmed", value=value("id")), by=WORKER).then(Confirmed, e.Executed)
    assert done.event(e.Executed).result == value("id")


def test_finding_a_write_in_doubt_makes_it_accepted_and_not_done():
    scene = ambiguous(**LATER)
    scene.when(probed("found", scene.now_ms), by=WORKER).then(Accepted)
    deadline_ms = scene.op().expires_ms
    scene.after(1000)
    scene.when(probed("found", scene.now_ms), by=WORKER).then()
    better = scene.when(report("done"), by=WORKER).then(Accepted).event(Accepted)
    assert (better.result, better.expires_ms) == (value("done"), deadline_ms)
    ambiguous(**LATER).when(Resolve(KEY, 1, True), by=LEAD).then(e.Resolved, Accepted)


def test_a_second_attempt_that_was_also_accepted_is_an_incident():
    scene = executing(**LATER).given(report("retry"), by=WORKER)
    scene.at_next_timer()
    scene.given(claim(), report("done", attempt=2), by=WORKER)
    scene.when(report("done", attempt=1), by=WORKER).then(e.DuplicateDetected(KEY, 1))


def test_polls_slow_down_and_go_on_after_a_human_is_asked():
    scene, waits = accepted(poll_ms=3_600_000), []
    while scene.store.next_due_ms < scene.op().expires_ms:
        waits.append(scene.store.next_due_ms - scene.now_ms)
        scene.at_next_timer().then(PollOrdered).ordering("poll")
    assert waits == sorted(waits) and waits[0] < 3000 and waits[-1] == 3_600_000
    scene.at_next_timer().then(BecameOverdue).ordering("poll")
    scene.restart()
    scene.at_next_timer().then(e.Reminded).ordering("poll")
    scene.when(Settle(KEY, "confirmed"), by=LEAD).then(Confirmed, e.Executed)
    assert scene.store.next_due_ms is None


def test_a_human_who_has_not_seen_the_confirmation_cannot_bounce_it():
    scene = accepted().given(said("confirmed"), by=WORKER)
    scene.when(Settle(KEY, "bounced"), by=LEAD).then_refused("changed_since_shown")
    scene.when(Settle(KEY, "bounced", after_success=True), by=LEAD).then(Bounced, e.Failed)


def test_a_confirmation_of_what_a_human_bounced_is_an_incident():
    scene = accepted().given(Settle(KEY, "bounced"), by=LEAD)
    scene.when(said("confirmed"), by=WORKER).then(Confirmed, e.DuplicateDetected)
    scene.when(said("confirmed"), by=WORKER).then()
    assert scene.op().status == "bounced"


def test_a_bounce_withdraws_the_undo_and_leaves_nothing_to_undo():
    scene = started(tool(undoable=True, **LATER), tool("refund.undo")).given(propose(cents=5))
    scene.given(claim(), report("done"), said("confirmed"), by=WORKER).given(Undo(KEY), by=LEAD)
    scene.when(said("bounced"), by=WORKER).then(Bounced, e.Failed, e.Withdrawn)
    scene.when(Undo(KEY, whole_task=True), by=LEAD).then_refused("not_undoable")


def test_a_release_that_drops_the_option_does_not_finish_an_accepted_write():
    scene = accepted().apply(tools=(tool(),))
    scene.when(report("done"), by=WORKER).then()
    scene.when(said("bounced"), by=WORKER).then(Bounced, e.Failed)


def test_an_older_client_is_told_in_words_that_it_knows():
    scene = accepted()
    for status, old_word in (("accepted", "executing"), ("bounced", "failed")):
        skipped = (
            scene.when(propose(cents=5)).then(e.Skipped, Restated(KEY, status)).event(e.Skipped)
        )
        assert (skipped.status, skipped.result, schema_for(skipped).format) == (old_word, None, 1)
        scene.given(said("bounced"), by=WORKER)


def test_it_cannot_be_declared_before_the_switch():
    with pytest.raises(RefusalError, match="not_upgraded"):
        Scene(tool(**LATER), switched=False)


def test_paying_again_at_once_is_not_denied_if_the_release_was_lost():
    scene = limited().given(report("done"), said("bounced"), by=WORKER)
    scene.mail.clear()
    assert (
        scene.given(propose(step="again", cents=5)).deliver_all().op("again").status == "approved"
    )
