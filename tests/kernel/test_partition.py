"""The door, repeated commands, and the chain of decisions."""

import pytest
from msgspec.structs import replace

from remit.kernel.drafting.draft import ANSWERS, TIMERS
from remit.kernel.partition.ledger import BrokenLedger
from remit.kernel.state.rows import Op
from remit.schemas.codec import decode
from remit.schemas.control import Revoked
from remit.schemas.envelopes import Command, Decision
from remit.schemas.hashing import sha256
from remit.schemas.intents import Propose
from remit.schemas.keys import Purpose
from remit.schemas.partitions import Snoozed, Sync
from remit.schemas.sending import signed
from remit.schemas.tasks import RunStarted, StartRun
from tests.kernel.scene import ADMIN, AGENT, NAMESPACE, START_MS, TASK, Scene, propose, value
from tests.kernel.steps import proposed, started

START = StartRun(TASK)


def test_a_repeat_points_at_the_original_and_does_nothing():
    scene = Scene()
    record = scene.record(START)
    (first,) = scene.receives(record).decisions
    scene.restart()
    (again,) = scene.receives(record).then().decisions
    assert (again.outcome, again.duplicate_of) == ("duplicate", first.sequence)


@pytest.mark.parametrize("late_ms", [-1, 0, 1])
def test_a_command_is_remembered_for_as_long_as_it_can_be_obeyed(late_ms):
    scene = Scene()
    record = scene.record(START, life_ms=1_000)
    scene.receives(record)
    scene.now_ms += 1_000 + late_ms
    assert scene.receives(record).events == []


def test_command_ids_are_scoped_by_session():
    scene = Scene().given(START, id="same")
    assert scene.when(START, session="other", id="same").decisions[0].outcome == "accepted"


def test_a_command_has_a_capped_life():
    Scene().when(START, now_ms=START_MS - 200_000).then_refused("command_expired")
    Scene().when(START, life_ms=3_600_001).then_refused("expiry_too_far")


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"type": "remit.Nothing"}, "unknown_command"),
        ({"version": 99}, "unknown_command"),
        ({"body": b"garbage"}, "malformed_command"),
        ({"type": "remit.Propose"}, "malformed_command"),
    ],
)
def test_a_body_that_is_not_what_it_claims_is_refused(change, code):
    scene = Scene()
    command = replace(decode(scene.record(START).value, Command), **change)
    scene.receives(signed(command, scene.key_of(AGENT), NAMESPACE, 1)).then_refused(code)


def test_a_payload_must_match_its_digest_and_be_there():
    args = value({"cents": 5})
    for code, payload in {
        "bad_payload": replace(args, inline=b'{"cents":9}'),
        "payload_missing": replace(args, inline=None),
        "payload_too_large": replace(args, inline=None, size=2**21),
    }.items():
        started().when(Propose(TASK, 1, "step", "refund", payload)).then_refused(code)


def test_a_key_needs_a_live_grant():
    Scene().when(START, by="agent:stranger").then_refused("unknown_key")
    Scene().change(Revoked(f"{AGENT}:1")).when(START).then_refused("key_revoked")
    Scene().grant(AGENT, expires_ms=START_MS).when(START).then_refused("grant_expired")


def test_a_revocation_read_in_mid_turn_binds_the_rest_of_the_batch():
    scene = Scene()
    before = scene.control
    scene.change(Revoked(f"{AGENT}:1"))
    records = [scene.record(Sync(scene.control.offset), ADMIN, "_partition/0"), scene.record(START)]
    decisions = scene._partition.turn(records, before, scene.now_ms).decisions
    assert [decode(each.value, Decision).refusal for each in decisions] == [None, "key_revoked"]


def test_what_nobody_answers_for_goes_by_digest_on_the_reject_chain():
    scene = Scene()
    record = scene.record(START)._replace(signature=None)
    (decision,) = scene.receives(record).then_refused("unsigned").decisions
    assert (decision.session, decision.command_digest) == ("_rejects/0", sha256(record.value))


def test_time_never_goes_back():
    scene = started()
    scene.now_ms -= 900
    assert scene.when(START).then(RunStarted).decisions[0].now_ms == START_MS


def test_a_bug_in_a_rule_refuses_its_command_and_puts_off_its_timer(monkeypatch):
    scene = proposed()
    monkeypatch.setitem(ANSWERS, Propose, lambda *_: 1 / 0)
    monkeypatch.setitem(TIMERS, Op, lambda *_: 1 / 0)
    scene.when(propose(step="other", cents=5)).then_refused("internal_error")
    assert scene.at_next_timer().event(Snoozed).due_ms == scene.store.next_due_ms > scene.now_ms


def signed_by_the_agent(scene, record):
    signature = scene.key_of(AGENT).sign(Purpose.DECISION, NAMESPACE, record.value)
    return record._replace(signature=signature)


@pytest.mark.parametrize(
    "damage",
    [
        lambda scene, first, second: [second],
        lambda scene, first, second: [first, first],
        lambda scene, first, second: [first, second._replace(value=second.value[:-1] + b"\1")],
        lambda scene, first, second: [first, signed_by_the_agent(scene, second)],
        lambda scene, first, second: [Scene().given(StartRun("other")).log[1], second],
    ],
    ids=["dropped", "repeated", "altered", "forged", "spliced"],
)
def test_a_broken_chain_stops_the_partition(damage):
    scene = proposed()
    switch, *rest = scene.log
    scene.log = [switch, *damage(scene, *rest)]
    with pytest.raises(BrokenLedger, match="remit verify"):
        scene.restart()
