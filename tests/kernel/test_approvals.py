import pytest

from remit.schemas import operations as e
from remit.schemas.control import NOTIFY
from remit.schemas.intents import Approve, Reject
from remit.schemas.keys import WORKER
from remit.schemas.tasks import StartRun
from tests.kernel.scene import ADMIN, AGENT, CLERK, FINANCE, LEAD, TASK, Scene, propose, tool, value
from tests.kernel.steps import FACTS, KEY, TIERS, approve, claim, facts, pending, started

DAY_MS = 86_400_000
TWO_ROLES = """permit (principal, action, resource)
    when { context.approvals.containsAll(["supervisor", "finance"]) };"""


def test_a_human_in_the_role_lets_it_go():
    scene = pending()
    assert (scene.op().rule, scene.op().roles) == ("large", ("supervisor",))
    scene.when(approve(scene), by=LEAD).then(
        e.Approved(KEY, "supervisor", LEAD), e.Authorised(KEY, "large", 0), e.Dispatched
    ).ordering("hint")


@pytest.mark.parametrize(
    ("by", "code"),
    [(AGENT, "only_humans_approve"), (WORKER, "only_humans_approve"), (CLERK, "role_not_granted")],
)
def test_nobody_else_approves_or_rejects(by, code):
    scene = pending()
    scene.when(approve(scene), by=by).then_refused(code)
    scene.when(Reject(KEY, value("no")), by=by).then_refused(code)


def test_a_human_confined_to_other_sessions_cannot_approve():
    scene = pending().grant(LEAD, roles=("supervisor",), sessions=("eu-*",))
    scene.when(approve(scene), by=LEAD).then_refused("session_not_granted")


def test_nobody_approves_what_was_proposed_on_their_behalf_even_by_a_later_run():
    scene = Scene(policy=TIERS).given(StartRun(TASK), on_behalf_of=LEAD)
    scene.given(StartRun(TASK), propose(run=2, cents=500))
    scene.when(approve(scene), by=LEAD).then_refused("own_proposal")


def test_an_approval_is_of_what_was_shown():
    pending().when(Approve(KEY, "something else"), by=LEAD).then_refused("changed_since_shown")


def test_one_human_fills_one_role():
    scene = pending(TWO_ROLES)
    scene.when(approve(scene, role="supervisor"), by=ADMIN).then(e.Approved, e.Held)
    scene.when(approve(scene, role="finance"), by=ADMIN).then_refused("already_approved")
    scene.when(approve(scene), by=FINANCE).then(e.Approved, e.Authorised, e.Dispatched)


def test_a_rejected_operation_can_be_neither_approved_nor_claimed():
    scene = pending()
    scene.when(Reject(KEY, value("no")), by=LEAD).then(e.Rejected(KEY, value("no"), LEAD))
    scene.when(approve(scene), by=LEAD).then_refused("not_pending")
    scene.when(claim(), by=WORKER).then_refused("not_claimable").ordering("declined")


def test_an_edit_is_checked_against_the_tool_and_policy_again():
    scene = pending()
    misfit, huge = value({"cents": "50"}), value({"cents": 5000})
    scene.when(approve(scene, args=misfit), by=LEAD).then_refused("invalid_arguments")
    scene.when(approve(scene, args=huge), by=LEAD).then_refused("edit_forbidden")


def test_an_edit_voids_earlier_approvals_and_bindings():
    scene = pending(TWO_ROLES)
    stale = approve(scene)
    scene.given(stale, by=LEAD)
    edit = approve(scene, args=value({"cents": 700}))
    scene.when(edit, by=FINANCE).then(e.Edited, e.Approved, e.Held)
    assert scene.op().roles == ("supervisor",)
    scene.when(stale, by=LEAD).then_refused("changed_since_shown")


def test_facts_are_fetched_again_and_changed_ones_void_the_approval():
    scene = pending(facts_schema=FACTS).given(facts(1), by=WORKER)
    scene.when(approve(scene), by=LEAD).then(e.Approved, e.FactsOrdered)
    scene.when(facts(2, number=2), by=WORKER).then(e.ApprovalsVoided(KEY), e.FactsFetched, e.Held)
    scene.given(approve(scene), by=LEAD)
    scene.when(facts(2, number=3), by=WORKER).then(e.FactsFetched, e.Authorised, e.Dispatched)


def test_an_approval_waits_for_days_and_outlives_restarts():
    scene = pending()
    for _ in range(6):
        scene.after(DAY_MS).then(e.Reminded)
        scene.restart().then()
    scene.given(approve(scene), by=LEAD).restart()
    scene.when(claim(), by=WORKER).then(e.AttemptGranted)


def test_an_unanswered_operation_expires_even_before_its_timer_fires():
    scene = pending()
    scene.now_ms += 7 * DAY_MS
    scene.when(approve(scene), by=LEAD).then_refused("not_pending")
    scene.after(0).then(e.Expired(KEY))
    assert scene.store.next_due_ms is None


def test_a_claim_is_judged_by_the_policy_then_in_force():
    scene = pending()
    scene.given(approve(scene), by=LEAD).apply(policy=TWO_ROLES)
    then = scene.when(claim(), by=WORKER).then(e.Held).ordering("declined")
    assert then.event(e.Held).roles == ("finance",)


def test_a_notice_is_an_operation_that_carries_none_of_the_data():
    scene = started(tool(), tool(NOTIFY, args_schema="{}", receiver="none"), policy=TIERS)
    then = scene.when(propose(cents=777))
    then.then(e.Proposed, e.Held, e.Proposed, e.Authorised, e.Dispatched).ordering("hint")
    notice = scene.vault.open(then.events[2].args)["notice"]
    assert (notice["kind"], notice["key"]) == ("pending", KEY)
    assert 777 not in notice.values()
