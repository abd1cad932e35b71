import pytest

from remit.schemas.control import Granted, Revoked
from remit.schemas.delegation import Delegate, Delegated, Undelegate, UserChecked
from remit.schemas.errors import RefusalError
from remit.schemas.intents import Propose
from remit.schemas.keys import WORKER
from remit.schemas.operations import AttemptGranted, Denied, Proposed
from remit.schemas.tasks import RunStarted, StartRun
from tests.kernel.scene import (
    AGENT,
    CLERK,
    LEAD,
    OTHER_AGENT,
    START_MS,
    TASK,
    Scene,
    propose,
    value,
)
from tests.kernel.steps import KEY, TIERS, approve, claim

CEO = "human:ceo"
FOR_THE_CEO = """@id("for-the-ceo") @unattended permit (principal, action, resource)
when { context.user_verified && context.user == "ceo" };"""
DELEGATE, UNDELEGATE = Delegate("support", TASK), Undelegate("support", TASK)


def office(policy=FOR_THE_CEO, **how):
    return Scene(policy=policy, **how).grant(CEO)


def status_of_a_call(scene, **start):
    return scene.given(StartRun(TASK), **start).given(propose(cents=5)).op().status


def test_an_agents_word_verifies_nothing():
    assert status_of_a_call(office(), on_behalf_of=CEO) == "denied"


@pytest.mark.parametrize("switched", [True, False])
def test_an_old_key_and_an_old_rule_work_as_they_did(switched):
    scene = office(FOR_THE_CEO.replace("context.user_verified && ", ""), switched=switched)
    assert status_of_a_call(scene, on_behalf_of=CEO) == "approved"


@pytest.mark.parametrize(("listed", "said"), [("ceo", CEO), ("c*", CEO), ("ceo", "human:CEO")])
def test_a_grant_verifies_the_names_that_it_lists(listed, said):
    scene = office().grant(AGENT, acts_for=(listed,))
    assert status_of_a_call(scene, on_behalf_of=said) == "approved"
    assert scene.op().verified_by == f"{AGENT}:1"


def test_a_grant_that_lists_names_refuses_others_even_if_they_delegate():
    scene = office().grant(AGENT, acts_for=("mia",))
    scene.when(StartRun(TASK), on_behalf_of=CEO).then_refused("user_not_granted")
    scene.given(DELEGATE, by=CEO).when(StartRun(TASK)).then_refused("user_not_granted")


def test_a_grant_that_lists_names_lends_none_to_a_task_for_nobody():
    scene = office().grant(AGENT, acts_for=("*",))
    assert (status_of_a_call(scene), scene.op().verified_by) == ("denied", None)


def test_a_name_said_under_an_old_key_is_not_verified_by_a_run_for_someone_else():
    scene = office().given(StartRun(TASK), on_behalf_of=CEO).grant(AGENT, acts_for=("*",))
    scene.when(StartRun(TASK), on_behalf_of="human:mia").then_refused("acts_for_another")


@pytest.mark.parametrize(
    "terms",
    [
        Granted(key_id=f"{CLERK}:2", acts_for=("ceo",)),
        Granted(key_id=f"{AGENT}:2", acts_for=("agent:sales",)),
        Granted(key_id=f"{AGENT}:2", acts_for=("Mia Wong",)),
    ],
)
def test_only_an_agent_acts_and_only_for_a_humans_name(terms):
    with pytest.raises(RefusalError, match="invalid_grant"):
        Scene().change(terms)


@pytest.mark.parametrize("said", [None, CEO, "human:CEO"])
def test_a_delegated_task_acts_for_its_delegator(said):
    scene = office()
    scene.when(DELEGATE, by=CEO).then(Delegated("support", TASK, CEO, f"{CEO}:1"))
    scene.restart()
    assert status_of_a_call(scene, on_behalf_of=said) == "approved"
    assert (scene.op().on_behalf_of, scene.op().verified_by) == (CEO, f"{CEO}:1")


def test_a_human_confirms_a_task_that_was_begun_in_their_name():
    scene = office().given(StartRun(TASK), on_behalf_of="human:Ceo").given(DELEGATE, by=CEO)
    assert scene.given(propose(cents=5)).op().status == "approved"


def test_a_namesake_in_another_case_does_not_pass_for_the_human_that_a_rule_names():
    scene = office().grant("human:CEO").given(StartRun(TASK), on_behalf_of=CEO)
    assert scene.given(DELEGATE, by="human:CEO").given(propose(cents=5)).op().status == "denied"


@pytest.mark.parametrize(
    ("delegation", "session"),
    [(Delegate("sales", TASK), TASK), (Delegate("support", "other"), TASK), (DELEGATE, "other")],
    ids=["another agent", "another task", "another session"],
)
def test_a_delegation_reaches_no_further_than_it_says(delegation, session):
    scene = office().given(delegation, by=CEO, session=session)
    assert status_of_a_call(scene, on_behalf_of=CEO) == "denied"


def test_a_delegation_reaches_children_until_it_is_taken_back():
    scene = office().given(DELEGATE, by=CEO).given(StartRun(TASK))
    scene.given(StartRun("child", parent=TASK, parent_run=1))

    def call(step):
        return scene.when(Propose("child", 1, step, "refund", value({"cents": 5})))

    assert call("first").event(UserChecked).verified_by == f"{CEO}:1"
    scene.given(UNDELEGATE, by=CEO)
    call("second").then(Proposed, Denied)


@pytest.mark.parametrize("user", [None, "human:mia"])
def test_nobody_makes_a_running_task_their_own(user):
    scene = office().given(StartRun(TASK), on_behalf_of=user)
    scene.when(DELEGATE, by=CEO).then_refused("acts_for_another")


def test_a_delegated_task_is_neither_run_nor_delegated_for_someone_else():
    scene = office().given(DELEGATE, by=CLERK)
    scene.when(DELEGATE, by=CEO).then_refused("acts_for_another")
    scene.when(StartRun(TASK), on_behalf_of=CEO).then_refused("acts_for_another")


def test_only_a_human_delegates_and_only_in_their_sessions():
    scene = office().grant(CEO, sessions=("eu-*",))
    scene.when(DELEGATE, by=OTHER_AGENT).then_refused("only_humans_supervise")
    scene.when(DELEGATE, by=CEO).then_refused("session_not_granted")


def test_a_delegation_is_taken_back_by_its_human_or_an_operator_and_the_name_stays():
    scene = office().given(DELEGATE, by=CEO).given(StartRun(TASK))
    scene.when(UNDELEGATE, by=CLERK).then_refused("role_not_granted")
    scene.given(UNDELEGATE, by=LEAD).when(UNDELEGATE, by=CEO).then_refused("not_delegated")
    assert scene.when(StartRun(TASK)).event(RunStarted).on_behalf_of == CEO


def test_delegation_waits_for_the_switch():
    scene = office(TIERS, switched=False)
    scene.when(DELEGATE, by=CEO).then_refused("not_upgraded")
    with pytest.raises(RefusalError, match="not_upgraded"):
        scene.grant(AGENT, acts_for=("ceo",))


LAPSES = {
    "revoked": lambda scene: scene.change(Revoked(f"{CEO}:1")),
    "expired": lambda scene: scene.grant(CEO, expires_ms=START_MS),
    "narrowed": lambda scene: scene.grant(CEO, sessions=("eu-*",)),
    "taken back": lambda scene: scene.given(UNDELEGATE, by=CEO),
}


def delegated(policy=FOR_THE_CEO, cents=5):
    return office(policy).given(DELEGATE, by=CEO).given(StartRun(TASK), propose(cents=cents))


@pytest.mark.parametrize("lapse", LAPSES.values(), ids=LAPSES)
def test_a_delegation_that_has_lapsed_verifies_nothing_at_the_attempt(lapse):
    lapse(scene := delegated())
    scene.when(claim(), by=WORKER).then(UserChecked(KEY, None), Denied).ordering("declined")


def test_a_delegation_that_stands_lets_the_attempt_be_granted():
    delegated().when(claim(), by=WORKER).then(AttemptGranted)


@pytest.mark.parametrize(("names", "rule"), [((), "default-deny"), (("mia",), "user-not-granted")])
def test_a_narrowed_grant_verifies_nothing_at_the_attempt(names, rule):
    scene = office().grant(AGENT, acts_for=("ceo",))
    assert status_of_a_call(scene, on_behalf_of=CEO) == "approved"
    assert scene.grant(AGENT, acts_for=names).when(claim(), by=WORKER).event(Denied).rule == rule


@pytest.mark.parametrize(
    ("terms", "voucher"),
    [
        ({"acts_for": ("ceo",)}, f"{AGENT}:2"),
        ({"acts_for": ("ceo",), "sessions": ("eu-*",)}, None),
        ({}, None),
    ],
)
def test_an_expired_key_verifies_a_name_only_through_a_successor_that_lists_it(terms, voucher):
    scene = office().grant(AGENT, acts_for=("ceo",))
    assert status_of_a_call(scene, on_behalf_of=CEO) == "approved"
    scene.grant(AGENT, acts_for=("ceo",), expires_ms=START_MS)
    scene.change(Granted(key_id=f"{AGENT}:2", **terms))
    answer = scene.when(claim(), by=WORKER)
    answer.then(UserChecked(KEY, voucher), AttemptGranted if voucher else Denied)


def test_an_approver_who_was_shown_a_verified_name_is_told_that_it_has_lapsed():
    scene = delegated(TIERS, cents=500).change(Revoked(f"{CEO}:1"))
    answer = scene.when(approve(scene), by=LEAD)
    assert (answer.refusals, answer.events) == (["changed_since_shown"], [UserChecked(KEY, None)])
    assert scene.given(approve(scene), by=LEAD).op().status == "approved"


def test_a_change_of_case_lets_nobody_approve_their_own_payment():
    scene = Scene(policy=TIERS).given(StartRun(TASK), on_behalf_of="human:Lead")
    scene.given(propose(cents=500)).when(approve(scene), by=LEAD).then_refused("own_proposal")


def test_a_change_of_case_makes_no_second_approver():
    both = """permit (principal, action, resource)
    when { context.approvals.containsAll(["supervisor", "finance"]) };"""
    scene = Scene(policy=both).grant("human:LEAD", roles=("finance",))
    scene.given(StartRun(TASK), propose(cents=500)).given(approve(scene), by=LEAD)
    scene.when(approve(scene), by="human:LEAD").then_refused("already_approved")
