import pytest

from remit.kernel.state.rows import Usage
from remit.schemas import limits as m
from remit.schemas import operations as e
from remit.schemas.control import Halted, Limit, Revoked
from remit.schemas.intents import Withdraw
from remit.schemas.keys import WORKER
from remit.schemas.partitions import Offer
from tests.kernel.scene import AGENT, START_MS, propose, tool
from tests.kernel.steps import KEY, ambiguous, claim, proposed, report, started

DAY_MS = 86_400_000
TOTAL = Limit("total", 100, sum="cents")


def used(scene, name="total"):
    usage = scene.deliver_all().session(f"_limit/{name}").find(Usage, "ever")
    return usage.used if usage else 0


def statuses(scene, *amounts):
    steps = [f"step-{len(scene.log)}-{number}" for number in range(len(amounts))]
    for step, cents in zip(steps, amounts, strict=True):
        scene.given(propose(step=step, cents=cents))
    return [scene.deliver_all().op(step).status for step in steps]


def test_nothing_is_claimed_until_the_limit_has_answered():
    scene = proposed(limits=(TOTAL,))
    scene.when(claim(), by=WORKER).then_refused("not_claimable")
    scene.deliver().then(m.LimitReserved)
    scene.deliver().then(m.ReservationConfirmed, e.Dispatched).ordering("hint")


def reserved_with_a_lease_on_offer():
    offer = Offer("refund-1", "ids", 2, START_MS + 1_000)
    scene = proposed(limits=(TOTAL,)).given(offer, by=WORKER, session="_partition/0")
    scene.deliver().then(m.LimitReserved)
    return scene


def test_the_limits_answer_takes_a_lease_that_is_on_offer():
    answer = reserved_with_a_lease_on_offer().deliver()
    answer.then(m.ReservationConfirmed, e.AttemptGranted).ordering("grant")


@pytest.mark.parametrize(
    ("change", "status"),
    [
        (lambda scene: scene.apply(policy="forbid (principal, action, resource);"), "denied"),
        (lambda scene: scene.change(Revoked(f"{AGENT}:1")), "denied"),
        (lambda scene: scene.change(Halted("all")), "approved"),
    ],
)
def test_what_changes_while_the_limit_answers_is_obeyed_before_that_lease(change, status):
    scene = reserved_with_a_lease_on_offer()
    change(scene)
    scene.deliver().ordering()
    assert scene.op().status == status


def test_a_sum_may_be_reached_and_not_passed():
    scene = started(tool(limits=(TOTAL,)))
    assert statuses(scene, 60, 41, 40, 1) == ["approved", "denied", "approved", "denied"]


def test_a_negative_amount_is_denied_and_makes_no_room():
    scene = started(tool(limits=(TOTAL,)))
    assert statuses(scene, -50, 150, 2**53 - 1) == ["denied"] * 3
    assert used(scene) == 0


def test_each_value_and_each_period_has_its_own_count():
    scene = started(tool(limits=(Limit("once", 1, per="day", by="cents"),)))
    assert statuses(scene, 5, 5, 6) == ["approved", "denied", "approved"]
    scene.now_ms += DAY_MS
    assert statuses(scene, 5) == ["approved"]


def test_a_lost_request_is_sent_again_and_a_repeated_one_counts_once():
    scene = proposed(limits=(TOTAL,))
    scene.deliver()
    scene.mail.clear()
    scene.at_next_timer().then(m.ReservationRequested)
    assert (used(scene), scene.op().status) == (5, "approved")


def test_a_refusal_by_one_limit_gives_back_the_others():
    scene = proposed(limits=(TOTAL, Limit("none", 0)))
    assert (used(scene), scene.op().rule) == (0, "limit:none")


def test_a_release_that_overtakes_its_reservation_leaves_a_tombstone():
    scene = proposed(limits=(TOTAL,)).given(Withdraw(KEY))
    scene.mail.reverse()
    assert used(scene) == 0
    assert scene.store.next_due_ms is None


def test_a_lost_release_is_sent_again():
    scene = proposed(limits=(TOTAL,)).deliver_all().given(Withdraw(KEY))
    scene.mail.clear()
    scene.at_next_timer().then(m.ReleaseRequested)
    assert used(scene) == 0


@pytest.mark.parametrize(("outcome", "kept"), [("done", 5), ("unknown", 5), ("refused", 0)])
def test_a_share_is_given_back_only_when_the_effect_certainly_did_not_happen(outcome, kept):
    scene = proposed(limits=(TOTAL,), receiver="none").deliver_all()
    scene.given(claim(), report(outcome), by=WORKER).after(365 * DAY_MS)
    assert used(scene) == kept


def test_an_agent_cannot_speak_for_a_limit():
    scene = ambiguous()
    scene.when(m.Release(KEY, 1, "ticket"), session="_limit/total").then_refused("only_the_decider")
    scene.when(m.AnswerReserve(KEY, 1, "_limit/total", True)).then_refused("only_the_decider")
