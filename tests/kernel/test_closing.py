"""A closed session takes no new work, and keeps only what a late word about a write needs."""

import pytest

from remit.schemas import operations as e
from remit.schemas.closing import (
    CloseSession,
    ClosingScheduled,
    ExpireSession,
    SessionClosed,
    SessionExpired,
)
from remit.schemas.control import NOTIFY, Limit
from remit.schemas.intents import Dismiss, Report, RequestLease, Resolve, Undo
from remit.schemas.keys import DECIDER, ROOT, WORKER
from remit.schemas.limits import ReleaseRequested
from remit.schemas.settlements import Bounced, BounceDismissed, ReportSettlement
from remit.schemas.tasks import Journal, RunStarted, SessionOpened, StartRun
from tests.kernel.scene import ADMIN, AGENT, CLERK, LEAD, TASK, Scene, propose, tool, value
from tests.kernel.steps import (
    KEY,
    TIERS,
    ambiguous,
    claim,
    executing,
    pending,
    proposed,
    report,
    started,
)

DAY_MS = 86_400_000
ONCE = (Limit("once", 1, by="cents"),)


def closed(scene):
    scene.given(CloseSession(), by=LEAD).restart()
    return scene


def paid(**spec):
    scene = proposed(limits=ONCE, cost="cents", **spec).deliver_all()
    return scene.given(claim(), report("done"), by=WORKER).deliver_all()


def said(outcome):
    return ReportSettlement(KEY, outcome, "callback", ("refund",))


def status_in_another_session(scene, session):
    scene.given(StartRun(TASK), propose(cents=5), session=session).deliver_all()
    return scene.op(session=session).status


def test_only_an_operator_closes_a_session_and_twice_is_once():
    scene = started()
    scene.when(CloseSession(), by=AGENT).then_refused("only_humans_supervise")
    scene.when(CloseSession(), by=CLERK).then_refused("role_not_granted")
    scene.when(CloseSession(), by=LEAD, session="a typo").then_refused("unknown_task")
    scene.when(CloseSession(), by=LEAD).then(SessionClosed(LEAD))
    scene.when(CloseSession(), by=LEAD).then()


@pytest.mark.parametrize("opened", [pending, proposed, executing, ambiguous])
def test_a_session_with_an_open_operation_does_not_close(opened):
    answer = opened().when(CloseSession(), by=LEAD).then_refused("session_busy")
    assert answer.decisions[0].detail == "step step is still open"


def test_a_rerun_of_a_closed_sessions_step_repeats_nothing_and_once_per_holds():
    scene = closed(paid())
    assert scene.session().row("Op", KEY) is None
    for again in (
        StartRun(TASK),
        StartRun("new"),
        propose(cents=5),
        Journal(TASK, 1, "a", value(1)),
    ):
        scene.when(again).then_refused("session_closed").ordering()
    scene.when(Undo(KEY), by=LEAD).then_refused("session_closed")
    scene.when(claim(), by=WORKER).then_refused("unknown_operation").ordering("declined")
    assert status_in_another_session(scene, "second") == "denied"


def test_a_bounce_after_the_closing_is_recorded_and_frees_once_per():
    scene = closed(paid(confirm_ms=DAY_MS).given(said("confirmed"), by=WORKER))
    assert status_in_another_session(scene, "second") == "denied"
    scene.when(said("bounced"), by=WORKER).then(Bounced, ReleaseRequested, e.Failed)
    scene.when(said("bounced"), by=WORKER).then()
    scene.deliver_all().restart()
    assert status_in_another_session(scene, "third") == "approved"
    scene.when(Dismiss(KEY), by=LEAD).then(BounceDismissed)


def test_a_write_that_lands_after_the_closing_is_an_incident_and_humans_are_told():
    scene = ambiguous(receiver="none")
    scene.now_ms += DAY_MS
    closed(scene.given(Resolve(KEY, 1, happened=False, retry=False), by=LEAD))
    scene.apply(tools=(tool(receiver="none"), tool(NOTIFY, args_schema="{}")))
    late = scene.when(report("done"), by=WORKER)
    late.then(e.DuplicateDetected, e.Proposed, e.Authorised, e.Dispatched, e.Executed)


def test_an_undo_that_lands_after_the_closing_is_an_incident_and_starts_no_other():
    scene = started(tool(undoable=True), tool("refund.undo", receiver="none"))
    scene.given(propose(cents=5)).given(claim(), report("done"), by=WORKER)
    undo = scene.when(Undo(KEY, whole_task=True), by=LEAD).event(e.Proposed).key
    scene.given(RequestLease(undo, "refund.undo-1", "claim"), by=WORKER)
    scene.given(Report(undo, 1, "unknown", value("")), by=WORKER)
    scene.now_ms += DAY_MS
    closed(scene.given(Resolve(undo, 1, happened=False, retry=False), by=LEAD))
    scene.when(Report(undo, 1, "done", value("")), by=WORKER).then(e.DuplicateDetected, e.Executed)


def test_an_idle_session_closes_by_itself_and_activity_puts_that_off():
    scene = Scene(close_after_ms=DAY_MS)
    scene.when(StartRun(TASK)).then(SessionOpened, RunStarted, ClosingScheduled)
    scene.after(DAY_MS - 1).then()
    scene.given(StartRun(TASK))
    active_ms = scene.now_ms
    scene.at_next_timer().then(ClosingScheduled)
    scene.restart()
    scene.at_next_timer().then(SessionClosed(DECIDER))
    assert DAY_MS <= scene.now_ms - active_ms <= 1.1 * DAY_MS
    assert scene.store.next_due_ms is None


def test_a_session_that_waits_for_a_human_is_not_idle():
    scene = started(close_after_ms=1000, policy=TIERS).given(propose(cents=500))
    for _ in range(3):
        scene.at_next_timer().then(ClosingScheduled)


def test_a_release_without_the_setting_closes_nothing_more():
    scene = started(close_after_ms=DAY_MS).apply(close_after_ms=None)
    assert scene.at_next_timer().event(ClosingScheduled).due_ms is None
    scene.given(StartRun(TASK))


def test_only_the_root_secret_expires_a_session_which_then_refuses_a_late_bounce():
    scene = paid(confirm_ms=DAY_MS).given(said("confirmed"), by=WORKER)
    scene.when(ExpireSession(), by=ROOT).then_refused("session_busy")
    closed(scene).when(ExpireSession(), by=WORKER).then_refused("role_not_granted")
    scene.when(ExpireSession(), by=ADMIN).then_refused("session_closed")
    scene.when(ExpireSession(), by=ROOT).then(SessionExpired)
    scene.when(ExpireSession(), by=ROOT).then()
    scene.when(said("bounced"), by=WORKER).then_refused("unknown_operation")
    scene.restart()
    assert scene.session().row("Op", KEY) is None
    assert status_in_another_session(scene, "second") == "denied"


def test_a_bounce_that_no_human_has_dismissed_outlasts_the_expiry():
    scene = closed(paid(confirm_ms=DAY_MS).given(said("confirmed"), by=WORKER))
    scene.given(said("bounced"), by=WORKER).deliver_all()
    scene.when(ExpireSession(), by=ROOT)
    scene.when(Dismiss(KEY), by=LEAD).then(BounceDismissed)
