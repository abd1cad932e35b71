import pytest

from remit.schemas import operations as e
from remit.schemas.control import Limit
from remit.schemas.keys import WORKER
from remit.schemas.room import RoomAsked
from remit.schemas.tasks import StartRun
from tests.kernel.scene import LEAD, TASK, propose, tool, value
from tests.kernel.steps import TIERS, approve, claim, started

ONCE = Limit("once", 1, by="cents")
CAP = Limit("cap", 600, sum="cents")


def desk(limit, **more):
    scene = started(tool(limits=(limit,)), policy=TIERS, **more)
    return scene.given(StartRun(TASK), session="other")


def ask(scene, cents, session="ticket"):
    return scene.given(propose(cents=cents), session=session).deliver_all()


def fate(scene, session="ticket"):
    return scene.op(session=session).status, scene.op(session=session).rule


@pytest.mark.parametrize("limit", [ONCE, CAP])
def test_nobody_is_asked_to_approve_what_a_limit_rules_out(limit):
    scene = ask(desk(limit), 500)
    scene.given(approve(scene), by=LEAD).deliver_all()
    scene.when(propose(cents=500), session="other").then(e.Proposed, RoomAsked)
    scene.deliver()
    scene.deliver().then(e.Denied)
    assert fate(scene, "other") == ("denied", f"limit:{limit.name}")


@pytest.mark.parametrize("limit", [ONCE, CAP])
def test_a_waiting_call_takes_no_share_and_leaves_the_inbox_once_another_has_taken_its_room(limit):
    scene = ask(ask(desk(limit), 500, "other"), 500)
    assert fate(scene) == fate(scene, "other") == ("pending", "large")
    scene.restart()
    scene.given(approve(scene), by=LEAD).deliver_all()
    assert fate(scene) == ("approved", "large")
    assert fate(scene, "other") == ("denied", f"limit:{limit.name}")


def test_a_waiting_call_that_still_fits_goes_on_waiting():
    assert fate(ask(ask(desk(CAP), 500), 100, "other")) == ("pending", "large")


def test_a_lost_question_is_asked_again():
    scene = desk(CAP).given(propose(cents=500))
    scene.mail.clear()
    scene.at_next_timer().then(RoomAsked)
    assert fate(scene.deliver_all()) == ("pending", "large")


def test_a_lost_warning_is_made_up_for_at_the_next_reminder():
    scene = ask(desk(Limit("cap", 550, sum="cents")), 500)
    scene.given(propose(cents=100), session="other").deliver()
    scene.mail.clear()
    scene.after(4 * 3_600_000)
    assert fate(scene.deliver_all()) == ("denied", "limit:cap")


def test_a_call_that_is_held_again_does_not_count_its_own_share_against_itself():
    scene = ask(desk(ONCE), 500)
    scene.given(approve(scene), by=LEAD).deliver_all().grant(LEAD, roles=())
    scene.given(claim(), by=WORKER).mail.clear()  # the release is lost
    scene.after(4 * 3_600_000)
    scene.mail.reverse()
    assert fate(scene.deliver_all()) == ("pending", "large")


def test_an_edit_past_a_limit_is_taken_back_before_a_second_human_is_asked():
    scene = desk(CAP).apply(policy=TIERS.replace('"supervisor"', '"2 of supervisor"'))
    ask(scene, 500).given(approve(scene, args=value({"cents": 700})), by=LEAD).deliver_all()
    assert (scene.op().status, scene.op().args) == ("pending", value({"cents": 500}))


def test_before_the_switch_a_call_is_held_at_once():
    desk(CAP, switched=False).when(propose(cents=700)).then(e.Proposed, e.Held)
