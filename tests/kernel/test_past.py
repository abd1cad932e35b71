"""Payments and changes of bank details, in different sessions, with the mail in our hands."""

import json
import random

import pytest

from remit.kernel.folds import past as folds
from remit.kernel.rules.system import past as rules
from remit.kernel.state.past_rows import Consultation
from remit.kernel.state.rows import Op
from remit.schemas.errors import RefusalError
from remit.schemas.intents import Report, RequestLease, Withdraw
from remit.schemas.keys import WORKER
from remit.schemas.past import PastSpec
from remit.schemas.tasks import StartRun
from tests.kernel.scene import ALLOW_ALL, TASK, Scene, key, propose, tool, value

HOUR_MS = 3_600_000
FIELDS = {"vendor": {"type": "string"}, "cents": {"type": "integer"}}
ARGS = json.dumps({"type": "object", "properties": FIELDS, "required": list(FIELDS)})
BY_VENDOR = {"by": ("vendor",), "matching": ("vendor",), "within_ms": 48 * HOUR_MS}
CHANGES = PastSpec(name="changes", of=("change",), **BY_VENDOR)
PAID = PastSpec(name="paid", of=("pay",), sum="cents", **BY_VENDOR)
CHANGE = tool("change", args_schema=ARGS)
POLICY = f"""{ALLOW_ALL}
@id("changed") forbid (principal, action == Action::"pay", resource)
when {{ context.past.changes.count > 0 }};
@id("cap") forbid (principal, action == Action::"pay", resource)
when {{ context.past.paid.sum_with_this > 100 }};
"""


def paying(**spec):
    return tool("pay", args_schema=ARGS, past=(CHANGES, PAID), **spec)


def books(**spec):
    return Scene(paying(**spec), CHANGE, policy=POLICY)


class Call:
    def __init__(self, scene, name, cents=1, vendor="acme", deliver=True):
        self.scene, self.name, self.session = scene, name, f"{name}-{len(scene.log)}"
        self.key = key(session=self.session)
        scene.given(StartRun(TASK), propose(name, vendor=vendor, cents=cents), session=self.session)
        if deliver:
            scene.deliver_all()

    @property
    def op(self):
        return self.scene.session(self.session).get(Op, self.key)

    def asks(self):
        self.scene.when(RequestLease(self.key, f"{self.name}-1", "id"), WORKER, self.session)
        return self

    def leases(self):
        self.asks().scene.deliver_all()
        return self

    def reports(self, outcome):
        report = Report(self.key, self.op.attempt, outcome, value(outcome))
        self.scene.when(report, WORKER, self.session)
        return self

    def happens(self):
        self.leases().reports("done").scene.deliver_all()
        assert self.op.status == "executed"
        return self


def test_a_change_stops_that_vendors_payments_for_its_window():
    Call(scene := books(), "change").happens()
    scene.now_ms += 48 * HOUR_MS - 1
    assert Call(scene, "pay").op.rule == "changed"
    Call(scene, "pay", vendor="other").happens()
    scene.restart()
    scene.now_ms += 1
    Call(scene, "pay").happens()


def test_a_change_in_flight_stops_a_payment_that_was_already_authorised():
    payment = Call(scene := books(), "pay")
    assert Call(scene, "change").leases().op.status == "executing"
    assert payment.leases().op.rule == "changed"


def test_a_change_waits_for_an_attempt_and_then_stops_its_retry():
    payment = Call(scene := books(), "pay").leases()
    change = Call(scene, "change").leases()
    assert (payment.op.status, change.op.status) == ("executing", "approved")
    payment.reports("retry").scene.deliver_all()
    change.happens()
    scene.after(1_000)
    assert (payment.leases().op.rule, payment.op.attempt) == ("changed", 1)


def test_a_change_waits_until_an_attempt_in_doubt_can_no_longer_land():
    payment = Call(scene := books(receiver="none"), "pay").leases().reports("unknown")
    change = Call(scene, "change")
    scene.now_ms = payment.op.deadline_ms + 30_000
    assert change.leases().op.status == "approved"
    scene.now_ms += 10_000
    change.happens()


def test_a_payment_in_doubt_is_not_sent_again_after_a_change():
    payment = Call(scene := books(receiver="idempotent"), "pay").leases().reports("unknown")
    Call(scene, "change").leases()
    scene.after(1_000)
    assert (payment.leases().op.attempt, payment.op.escalated) == (1, True)


def test_an_answer_that_comes_late_gives_no_lease():
    payment = Call(scene := books(), "pay").asks()
    scene.deliver()
    scene.now_ms += 60_000
    assert "claimed" not in [order.kind for order in scene.deliver().orders]
    assert (payment.op.status, payment.op.attempt) == ("approved", 0)


def test_a_change_that_never_happened_stops_nothing():
    Call(scene := books(), "change").leases().reports("refused")
    withdrawn = Call(scene, "change", deliver=False).asks()
    scene.given(Withdraw(withdrawn.key), session=withdrawn.session)
    scene.mail.reverse()
    Call(scene.deliver_all(), "pay").happens()


def test_of_two_payments_that_pass_a_cap_together_the_first_goes():
    first, second = (Call(scene := books(), "pay", 60), Call(scene, "pay", 60))
    first.asks(), second.asks()
    scene.deliver_all()
    assert (first.op.status, second.op.rule) == ("executing", "cap")
    Call(scene, "pay", 40).happens()


def test_a_negative_amount_makes_no_room():
    assert Call(books(), "pay", -5).op.rule == "evaluation-error"


def test_a_success_that_comes_after_a_failure_counts():
    payment = Call(scene := books(), "pay", 100).leases().reports("refused")
    scene.deliver_all()
    payment.reports("done")
    scene.after(0)
    assert Call(scene.deliver_all(), "pay").op.rule == "cap"


def test_merged_times_count_for_longer_and_never_for_less(monkeypatch):
    monkeypatch.setattr(folds, "MAX_SLOTS", 2)
    scene = books()
    for wait_ms in (1, 1_000, HOUR_MS):
        scene.now_ms += wait_ms
        Call(scene, "pay", 30).happens()
    scene.now_ms += 47 * HOUR_MS - 1
    assert Call(scene, "pay", 11).op.rule == "cap"
    scene.now_ms += 1
    Call(scene, "pay", 70).happens()


def test_a_call_waits_while_too_many_are_in_flight(monkeypatch):
    monkeypatch.setattr(rules, "MAX_OPEN", 1)
    first, second = Call(scene := books(), "pay").leases(), Call(scene, "pay").leases()
    assert second.op.status == "approved"
    first.reports("done").scene.deliver_all()
    second.happens()


def test_a_change_sent_before_the_declaration_enters_when_it_lands():
    scene = Scene(tool("pay", args_schema=ARGS), CHANGE)
    change = Call(scene, "change").leases()
    scene.apply(tools=(paying(), CHANGE), policy=POLICY)
    assert Call(scene, "pay").op.rule == "past-unknown"
    change.reports("done")
    scene.after(0)
    assert Call(scene.deliver_all(), "pay").op.rule == "changed"


def test_no_past_is_declared_before_the_switch():
    with pytest.raises(RefusalError, match="remit upgrade"):
        Scene(paying(), CHANGE, switched=False)


@pytest.mark.parametrize("seed", range(25))
def test_no_order_of_mail_lets_a_payment_overlap_or_follow_a_change(seed):
    """Mail is lost, repeated and reordered. The receiver's side is what the leases allowed."""
    dice, scene = random.Random(seed), books(timeout_ms=600_000)
    calls = [Call(scene, "pay", 40, deliver=False) for _ in range(4)]
    for step in range(150):
        if step == 20 + 3 * seed:
            calls.append(change := Call(scene, "change", deliver=False))
        call, roll = dice.choice(calls), dice.random()
        sent = {it: it.op.attempt for it in calls}
        if roll < 0.6 and scene.mail:
            letter = scene.mail.pop(dice.randrange(len(scene.mail)))
            scene.receives(*[letter] * dice.choice([0, 1, 1, 1, 1, 1, 1, 2]))
        elif roll < 0.66:
            scene.after(2_000)
        elif call.op.status == "executing" and call.name == "pay":
            call.reports(dice.choice(["done", "retry"]))
        elif call.op.status == "approved" and not _is_asking(call):
            call.asks()
        live = [it for it in calls[:4] if it.op.status in ("executing", "executed")]
        assert len(live) <= 2
        if len(calls) > 4 and change.op.attempt:
            assert all(
                it.op.status != "executing" and it.op.attempt == sent[it] for it in calls[:4]
            )


def _is_asking(call):
    row = call.scene.session(call.session).find(Consultation, call.key)
    return row and row.lease_id
