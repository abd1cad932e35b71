import json

import pytest

from remit.schemas import operations as e
from remit.schemas.control import Granted, Revoked
from remit.schemas.errors import RefusalError
from remit.schemas.intents import Reject
from remit.schemas.keys import WORKER
from remit.schemas.routing import Approvers, Away, Deputy
from tests.kernel.scene import ADMIN, propose, tool, value
from tests.kernel.steps import KEY, approve, claim, started

HOUR_MS = 3_600_000
ANN, BOB, CAT, DAN, EVE, SAM = (f"human:{it}" for it in ("ann", "bob", "cat", "dan", "eve", "sam"))
HOLDS = {ANN: "manager", BOB: "manager", CAT: "manager", DAN: "controller", EVE: "director"}
ARGS = {"cents": {"type": "integer"}, "asker": {"type": "string", "default": ""}}
DEPUTY = Deputy("controller", of="manager", after=4 * 3600)


def needing(*options):
    tests = " || ".join(f'context.approvals.contains("{it}")' for it in options)
    return f"permit (principal, action, resource) when {{ {tests} }};"


def refund(**approvers):
    schema = json.dumps({"type": "object", "properties": ARGS, "required": ["cents"]})
    return tool(args_schema=schema, approvers=Approvers(**approvers))


def held(*options, asker="", **approvers):
    scene = started(refund(**approvers), policy=needing(*options), remind_ms=24 * HOUR_MS)
    for human, role in HOLDS.items():
        scene.grant(human, roles=(role,))
    return scene.grant(SAM).given(propose(cents=5, asker=asker))


def away(scene, human=ANN, stand_in=SAM, by=None, hours=(0, 48)):
    span = (scene.now_ms + it * HOUR_MS for it in hours)
    return scene.change(Away(f"{human}:1", stand_in, *span), by=by or human)


def status_after(scene, *humans):
    for human in humans:
        scene.given(approve(scene), by=human)
    return scene.op().status


def test_two_of_a_role_takes_two_humans_and_says_how_many_are_left():
    scene = held("2 of manager")
    assert (scene.op().roles, scene.op().role_sets) == (("manager",), (("manager", "manager"),))
    assert (status_after(scene, ANN), scene.op().role_sets) == ("pending", ())
    scene.when(approve(scene), by=ANN).then_refused("already_approved")
    assert status_after(scene, BOB) == "approved"


@pytest.mark.parametrize("humans", [(EVE,), (ANN, BOB), (ANN, EVE)])
def test_a_director_or_two_managers_may_each_answer(humans):
    scene = held("2 of manager", "director")
    assert scene.op().role_sets == (("director",), ("manager", "manager"))
    assert status_after(scene, *humans) == "approved"


def test_when_one_of_two_approvals_lapses_one_more_is_needed():
    scene = held("2 of manager")
    status_after(scene, ANN, BOB)
    scene.change(Revoked(f"{ANN}:1")).when(claim(), by=WORKER).then(e.ApprovalLapsed, e.Held)
    assert status_after(scene, CAT) == "approved"


def test_a_count_is_part_of_the_bound_on_roles():
    with pytest.raises(RefusalError, match="over 8 roles"):
        held("8 of manager", "director")


@pytest.mark.parametrize("asker", ["ann", " ANN", "human:Ann"])
def test_whoever_a_declared_field_names_cannot_approve(asker):
    scene = held("manager", asker=asker, never=("asker",))
    scene.when(approve(scene), by=ANN).then_refused("own_proposal")
    assert status_after(scene, BOB) == "approved"


def test_no_edit_clears_the_way_for_whoever_asked():
    scene = held("2 of manager", asker="ann", never=("asker",))
    edit = value({"cents": 5, "asker": "nobody"})
    scene.when(approve(scene, args=edit), by=ANN).then_refused("own_proposal")
    scene.given(approve(scene, args=edit), by=BOB)
    scene.when(approve(scene), by=ANN).then_refused("own_proposal")


def test_a_deputy_may_answer_after_the_delay_and_not_before():
    scene = held("manager", deputies=(DEPUTY,))
    scene.restart()
    scene.after(4 * HOUR_MS - 1).then()
    scene.when(approve(scene), by=DAN).then_refused("role_not_granted")
    scene.when(Reject(KEY, value("no")), by=DAN).then_refused("role_not_granted")
    scene.after(1).then(e.Reminded)
    given = scene.when(approve(scene), by=DAN).event(e.Approved)
    assert given == e.Approved(KEY, "manager", DAN, deputy="controller")
    scene.when(claim(), by=WORKER).then(e.AttemptGranted)


@pytest.mark.parametrize(("cents", "refusals"), [(5, []), (6, ["role_not_granted"])])
def test_a_deputys_wait_outlasts_a_first_approval_but_not_an_edit(cents, refusals):
    scene = held("2 of manager", deputies=(DEPUTY,))
    scene.after(3 * HOUR_MS)
    scene.given(approve(scene, args=value({"cents": cents, "asker": ""})), by=ANN).after(HOUR_MS)
    assert scene.when(approve(scene), by=DAN).refusals == refusals


@pytest.mark.parametrize(
    ("human", "later"),
    [(DAN, {"stand_ins": True}), (SAM, {"deputies": (DEPUTY,)}), (ANN, {"never": ("asker",)})],
)
def test_an_approval_lapses_if_a_release_takes_away_the_right_to_give_it(human, later):
    scene = away(held("manager", asker="ann", deputies=(DEPUTY,), stand_ins=True), BOB)
    scene.after(4 * HOUR_MS)
    status_after(scene, human)
    scene.apply(tools=(refund(**later),)).when(claim(), by=WORKER).event(e.ApprovalLapsed)
    scene.when(approve(scene), by=human)
    assert scene.op().status == "pending"


def test_a_stand_in_answers_only_during_the_absence_and_the_approval_outlasts_it():
    scene = away(held("manager", stand_ins=True), hours=(1, 2))
    scene.when(approve(scene), by=SAM).then_refused("role_not_granted")
    scene.after(HOUR_MS)
    given = scene.when(approve(scene), by=SAM).event(e.Approved)
    assert given == e.Approved(KEY, "manager", SAM, lent_by=f"{ANN}:1")
    scene.after(HOUR_MS)
    scene.when(claim(), by=WORKER).then(e.AttemptGranted)


@pytest.mark.parametrize(
    "ending",
    [
        lambda scene: scene.after(48 * HOUR_MS),
        lambda scene: scene.change(Away(f"{ANN}:1", None), by=ANN),
        lambda scene: scene.change(Revoked(f"{ANN}:1")),
        lambda scene: scene.grant(ANN, roles=("manager",), sessions=("eu-*",)),
        lambda scene: scene.apply(tools=(refund(),)),
    ],
)
def test_a_stand_in_has_no_more_than_was_lent_and_the_tool_allows(ending):
    ending(scene := away(held("manager", stand_ins=True)))
    scene.when(approve(scene), by=SAM).then_refused("role_not_granted")


def test_a_lent_role_cannot_be_lent_on():
    scene = away(away(held("manager", stand_ins=True)), SAM, DAN)
    scene.when(approve(scene), by=DAN).then_refused("role_not_granted")


def test_a_sign_in_lends_the_roles_of_the_latest_visit_though_it_has_ended():
    scene = held("2 of manager", stand_ins=True)
    visit = {"account": "a", "expires_ms": scene.now_ms + 1}
    away(scene.grant(ANN, roles=("manager",), **visit)).after(HOUR_MS)
    scene.change(Granted(key_id=f"{ANN}:2", roles=("clerk",), **visit))
    scene.when(approve(scene), by=SAM).then_refused("role_not_granted")
    scene.change(Granted(key_id=f"{ANN}:3", roles=("manager",), **visit))
    assert status_after(scene, SAM, BOB) == "approved"


@pytest.mark.parametrize(
    ("stand_in", "first", "second"), [(SAM, SAM, ANN), (SAM, ANN, SAM), (BOB, BOB, BOB)]
)
def test_an_absence_never_makes_one_manager_two(stand_in, first, second):
    scene = away(held("2 of manager", stand_ins=True), stand_in=stand_in)
    status_after(scene, first)
    scene.when(approve(scene), by=second).then_refused("already_approved")


def test_whoever_asked_cannot_approve_through_a_stand_in():
    scene = away(held("manager", asker="ann", never=("asker",), stand_ins=True))
    scene.when(approve(scene), by=SAM).then_refused("own_proposal")


def test_a_stand_ins_approval_lapses_with_the_key_that_was_lent():
    scene = away(held("manager", stand_ins=True))
    status_after(scene, SAM)
    scene.change(Revoked(f"{ANN}:1")).when(claim(), by=WORKER).event(e.ApprovalLapsed)
    assert scene.op().status == "pending"


@pytest.mark.parametrize(
    ("how", "why"),
    [
        ({"by": SAM}, "only an admin"),
        ({"stand_in": "agent:support"}, "another human"),
        ({"stand_in": "human:ANN"}, "another human"),
        ({"hours": (0, 91 * 24)}, "within 90 days"),
    ],
)
def test_an_absence_is_ones_own_or_an_admins_to_declare_and_has_an_end(how, why):
    away(scene := held("manager"), by=ADMIN)
    with pytest.raises(RefusalError, match=why):
        away(scene, **how)
