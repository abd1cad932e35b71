"""Whoever sends these commands has the human's key, as a stolen HTTP service would."""

import secrets

import pytest
from msgspec.structs import replace

from remit.insight.audit.faults import Report
from remit.insight.audit.passkeys import NOT_SHOWN, _signed
from remit.policy.control import saving
from remit.policy.control.passkeys import as_text, from_text
from remit.schemas.codec import decode, pack, unpack
from remit.schemas.edits import RehearseEdit
from remit.schemas.envelopes import Decision
from remit.schemas.errors import RefusalError, RemitError
from remit.schemas.hashing import canonical
from remit.schemas.keys import WORKER
from remit.schemas.model import Event
from remit.schemas.operations import ApprovalLapsed, Proposed
from remit.schemas.passkeys import (
    PasskeyEnrolled,
    PasskeyRemoved,
    PasskeySigned,
    challenge_for,
    salted,
)
from tests.authenticator import PRESENT, Device
from tests.kernel.scene import ADMIN, AGENT, FINANCE, LEAD, key, propose, value
from tests.kernel.steps import FACTS, KEY, TIERS, approve, claim, facts, pending

STRICT = f"""{TIERS}
@id("signed") forbid (principal, action == Action::"refund", resource)
when {{ context.approved_without_passkey && context.args.cents > 300 }};
"""


@pytest.fixture
def device():
    return Device()


@pytest.fixture
def scene(device):
    return pending(STRICT).change(PasskeyEnrolled(LEAD, device.passkey))


def signed(scene, device, step="step", cents=500, role=None, **how):
    salt, binding = secrets.token_hex(16), scene.op(step).binding
    digest = salted(salt, canonical({"cents": cents}))
    assertion = device.sign(challenge_for(key(step), binding, "refund", role or "", digest), **how)
    return approve(scene, step, role=role, assertion=assertion, salt=value(salt))


def test_a_rule_that_wants_a_passkey_takes_one_and_nothing_less(scene, device):
    scene.when(approve(scene), by=LEAD).then_refused("passkey_required")
    assert scene.op().status == "pending"
    scene.given(signed(scene, device), by=LEAD).restart()
    scene.given(claim(), by=WORKER)
    assert scene.op().status == "executing"


def test_a_call_that_no_such_rule_covers_may_be_approved_either_way(scene, device):
    scene.given(propose(step="a", cents=200), propose(step="b", cents=201))
    scene.given(approve(scene, "a"), signed(scene, device, "b", 201), by=LEAD)
    assert {scene.op(step).status for step in "ab"} == {"approved"}


def test_a_signature_is_no_good_on_another_card_even_with_the_same_arguments(scene, device):
    scene.given(propose(step="twin", cents=500))
    moved = replace(signed(scene, device), key=key("twin"), binding=scene.op("twin").binding)
    scene.when(moved, by=LEAD).then_refused("bad_passkey")


def test_an_edit_counts_only_if_it_is_what_was_signed(scene, device):
    edit = value({"cents": 900})
    scene.when(approve(scene, args=edit), by=LEAD).then_refused("passkey_required")
    scene.when(replace(signed(scene, device), args=edit), by=LEAD).then_refused("bad_passkey")
    scene.when(signed(scene, device, cents=900), by=LEAD).then_refused("bad_passkey")
    scene.given(replace(signed(scene, device, cents=900), args=edit), by=LEAD)
    assert (scene.op().status, scene.op().args) == ("approved", edit)


def test_a_rehearsed_edit_supposes_a_passkey_only_for_a_human_who_has_one(scene):
    rehearsal = RehearseEdit(KEY, scene.op().binding, None, value({"cents": 900}))
    scene.when(rehearsal, by=ADMIN).then_refused("passkey_required")
    assert scene.given(rehearsal, by=LEAD).op().approvals == ()


@pytest.mark.parametrize("how", [{"origin": "https://remit.example.net"}, {"flags": PRESENT}])
def test_it_must_be_signed_at_the_console_by_a_verified_holder(scene, device, how):
    scene.when(signed(scene, device, **how), by=LEAD).then_refused("bad_passkey")


def test_anything_altered_is_refused_and_never_taken_for_a_plain_approval(device):
    scene = pending().change(PasskeyEnrolled(LEAD, device.passkey))
    good = signed(scene, device)
    garbled = [
        replace(good, assertion=replace(good.assertion, **{field: b"\xff" * 40}))
        for field in good.assertion.__struct_fields__
    ]
    salts = [replace(good, salt=it) for it in (None, value(7), value("x" * 32))]
    for bad in (*garbled, *salts, replace(good, role="supervisor"), signed(scene, Device())):
        scene.when(bad, by=LEAD).then_refused("bad_passkey")
    scene.when(good, by=ADMIN).then_refused("bad_passkey")
    scene.given(good, by=LEAD)


def test_a_signature_is_spent_even_if_its_card_comes_back(device):
    scene = pending(STRICT, facts_schema=FACTS).change(PasskeyEnrolled(LEAD, device.passkey))
    scene.given(facts(1), by=WORKER)
    scene.given(first := signed(scene, device), by=LEAD).given(facts(2, number=2), by=WORKER)
    scene.given(signed(scene, device), by=LEAD).given(facts(1, number=3), by=WORKER).restart()
    assert (scene.op().status, scene.op().binding) == ("pending", first.binding)
    scene.when(first, by=LEAD).then_refused("bad_passkey")
    scene.given(signed(scene, device), by=LEAD)


def test_each_of_two_approvers_needs_their_own(scene, device):
    scene.apply(policy=STRICT.replace('contains("supervisor")', 'contains("2 of supervisor")'))
    scene.given(signed(scene, device), by=LEAD)
    scene.when(approve(scene), by=ADMIN).then_refused("passkey_required")
    scene.change(PasskeyEnrolled(ADMIN, (second := Device()).passkey))
    assert scene.given(signed(scene, second), by=ADMIN).op().status == "approved"


def test_an_unsent_call_waits_again_once_its_passkey_is_removed(scene, device):
    scene.given(signed(scene, device), by=LEAD).change(PasskeyRemoved(device.passkey.id))
    assert scene.when(claim(), by=WORKER).event(ApprovalLapsed).why == "their passkey was removed"
    assert scene.op().status == "pending"
    scene.when(signed(scene, device), by=LEAD).then_refused("bad_passkey")


def test_a_plain_approval_lapses_when_policy_comes_to_want_a_passkey():
    scene = pending()
    scene.given(approve(scene), by=LEAD).apply(policy=STRICT)
    assert "passkey" in scene.when(claim(), by=WORKER).event(ApprovalLapsed).why
    assert (scene.op().status, scene.op().approvals) == ("pending", ())


def test_only_an_admin_whose_key_no_sign_in_made_enrols_or_removes(scene, device):
    scene.grant("human:visitor", roles=("*",), account="https://id.example.com 7")
    scene.grant("human:local", roles=("admin",), sessions=("eu-*",))
    for by in (LEAD, AGENT, WORKER, "system:root", "human:visitor", "human:local"):
        for change in (PasskeyEnrolled(LEAD, Device().passkey), PasskeyRemoved(device.passkey.id)):
            with pytest.raises(RefusalError, match="not_granted"):
                scene.change(change, by=by)
    assert saving.load(saving.dump(scene.control)).passkeys == scene.control.passkeys != {}


@pytest.mark.parametrize(
    ("human", "fields", "complaint"),
    [
        (FINANCE, {}, "already enrolled"),
        (FINANCE, {"credential_id": b"other"}, "already enrolled"),
        (AGENT, {}, "only a human"),
        (FINANCE, {"public_key": b"junk"}, "cannot be read"),
        (FINANCE, {"origin": "http://remit.example.com"}, "https"),
        (FINANCE, {"origin": "https://127.0.0.1"}, "https"),
    ],
)
def test_a_passkey_is_one_humans_and_usable(scene, device, human, fields, complaint):
    with pytest.raises(RefusalError, match=complaint):
        scene.change(PasskeyEnrolled(human, replace(device.passkey, **fields)))


def test_a_passkey_survives_being_pasted_and_other_text_is_named_as_none(device):
    text = as_text(device.passkey)
    assert from_text(f" {text}\n") == device.passkey
    for bad in ("", "passkey:", "passkey:Bw==", text[:-8], "é"):
        with pytest.raises(RemitError, match="no passkey"):
            from_text(bad)


def audit(scene, device, forge=lambda event: event, opened=lambda payload: payload.inline):
    """As an outsider reads a log that whoever holds every secret of Remit's has rewritten."""
    decisions = [
        replace(it, events=tuple(pack(forge(unpack(event, Event))) for event in it.events))
        for it in (decode(record.value, Decision) for record in scene.log)
    ]
    report = Report("test")
    return _signed(decisions, [device.passkey], opened, report), report


def test_an_outsider_sees_what_was_signed_and_is_told_what_that_cannot_show(scene, device):
    scene.given(replace(signed(scene, device, cents=900), args=value({"cents": 900})), by=LEAD)
    [found], report = audit(scene, device)
    assert (found.key, found.tool, found.args) == (KEY, "refund", {"cents": 900})
    assert (report.faults, report.unchecked) == ([], [NOT_SHOWN])
    assert audit(scene, Device())[0] == []

    def erased(_):
        raise RefusalError("payload_erased", "")

    [found], report = audit(scene, device, opened=erased)
    assert found.args is None and len(report.unchecked) == 2


@pytest.mark.parametrize("digest_too", [False, True])
def test_an_outsider_sees_that_the_arguments_were_rewritten(scene, device, digest_too):
    more = value({"cents": 999})

    def forge(event):
        if isinstance(event, PasskeySigned) and digest_too:
            return replace(event, args_digest=salted(event.salt.inline[1:-1].decode(), more.inline))
        return replace(event, args=more) if isinstance(event, Proposed) else event

    found, report = audit(scene.given(signed(scene, device), by=LEAD), device, forge)
    assert (found, [fault.code for fault in report.faults]) == ([], ["bad_passkey"])
