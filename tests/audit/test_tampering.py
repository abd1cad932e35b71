from dataclasses import replace

import msgspec
import pytest

from remit.schemas import operations as e
from remit.schemas.codec import encode, events_of, pack
from remit.schemas.envelopes import Decision, Outgoing
from remit.schemas.hashing import sha256
from remit.schemas.keys import Purpose
from remit.schemas.provenance import ArtifactRecorded
from remit.storage.blobs import Blobs
from remit.storage.seals import SealKey
from tests.audit.logs import HOME, KEY, SESSION, seal

changed = msgspec.structs.replace


def first_with(log, kind):
    return next(d for d in log.decisions if any(isinstance(it, kind) for it in events_of(d)))


def other_than(decision, field):
    match value := getattr(decision, field):
        case _ if field == "outcome":
            return "refused"
        case _ if field == "outgoing":
            return (*value, Outgoing("elsewhere", decision.events[0]))
        case None:
            return 1 if field == "duplicate_of" else "x"
        case bytes():
            return value[::-1]
        case tuple():
            return value[:-1]
    return value + (1 if isinstance(value, int) else "x")


def test_an_honest_log_passes(log):
    report = log.verify(kept=log.seals)
    [unchecked] = report.unchecked
    assert report.faults == [] and "control records under no trusted seal" in unchecked
    assert report.decisions == report.sealed == report.grew_from == sum(log.ends.values())
    assert (report.effects, report.artifacts) == (4, 3)


def test_the_command_that_a_decision_keeps_must_be_the_one_that_was_signed(log):
    victim, records = first_with(log, e.Executed), list(log.home)
    asked = next(it for it in log.commands if sha256(it.value) == victim.command_digest)
    by_another = log.keyring.root.sign(Purpose.COMMAND, log.namespace, asked.value)

    def faults(signature, value):
        records[victim.index] = records[victim.index]._replace(command=signature + b"\n" + value)
        return [(it.code, it.index) for it in log.holding(records).verify().faults]

    assert faults(asked.signature, asked.value) == []
    assert faults(asked.signature, asked.value + b"?") == [("no_authority", victim.index)]
    assert faults(by_another, asked.value) == [("no_authority", victim.index)]


def test_an_auditor_with_no_secret_is_told_what_was_not_checked(log):
    report = replace(log, blobs=None).verify(root=False, keys=())
    assert (report.faults, report.sealed, report.effects) == ([], 0, 4)
    for remedy in ("REMIT_ROOT_SECRET", "REMIT_BLOBS", KEY.public, "--seal"):
        assert any(remedy in line for line in report.unchecked)


@pytest.mark.parametrize("field", Decision.__struct_fields__)
def test_a_change_to_any_field_is_located(log, field):
    victim, records = first_with(log, e.Executed), list(log.home)
    forged = encode(changed(victim, **{field: other_than(victim, field)}))
    records[victim.index] = records[victim.index]._replace(value=forged)
    fault = log.holding(records).fault()
    assert (fault.code, fault.partition, fault.index) == ("bad_signature", HOME, victim.index)

    fault = log.holding(records).fault(root=False)
    assert fault.index == victim.index or f"decision {victim.index}," in fault.detail


@pytest.mark.parametrize("root", [True, False])
@pytest.mark.parametrize(
    "edit",
    [
        lambda r, i: r[:i] + r[i + 1 :],
        lambda r, i: [*r[:i], r[i - 1], *r[i:]],
        lambda r, i: [*r[:i], r[i + 1], r[i], *r[i + 2 :]],
    ],
    ids=["dropped", "repeated", "reordered"],
)
def test_a_record_out_of_place_is_located(log, edit, root):
    for index in range(1, len(log.home) - 1, 3):
        fault = log.holding(edit(log.home, index)).fault(root=root)
        assert (fault.code, fault.index, fault.offset) == ("out_of_place", index, index)


def test_a_cut_tail_is_caught_by_a_seal_and_by_nothing_else(log):
    cut = log.holding(log.home[:-2])
    assert (cut.fault().code, cut.fault().index) == ("cut_off", len(log.home) - 2)
    assert not replace(cut, seals=()).verify().faults
    assert cut.sealed().fault(kept=log.seals).code == "cut_off"


def test_a_deleted_session_is_caught_though_the_rest_is_signed_and_sealed_again(log):
    forged = log.rewritten(d for d in log.decisions if d.session != SESSION).sealed()
    assert not forged.verify().faults
    assert forged.fault(kept=log.seals).code == "cut_off"


def test_a_chain_rewritten_whole_is_placed_between_two_seals(log):
    decisions, middle = log.decisions, len(log.home) // 2
    decisions[middle + 1] = changed(decisions[middle + 1], correlation="rewritten")
    forged = log.rewritten(decisions).sealed()
    assert not forged.verify().faults
    fault = forged.fault(kept=[seal(HOME, log.home[:middle]), *log.seals])
    assert (fault.code, fault.index) == ("seal_mismatch", middle)


def test_an_earlier_seal_proves_that_the_log_only_grew(log):
    report = log.verify(root=False, kept=[seal(HOME, log.home[:5])])
    assert (report.faults, report.grew_from) == ([], 5)


def test_a_seal_counts_only_under_a_key_that_the_auditor_trusts(log):
    new = SealKey("rotated", "remit")
    rotated = replace(log, seals=(seal(HOME, log.home[:5]), seal(HOME, log.home, new)))
    assert rotated.verify(keys=[KEY.public, new.public]).sealed == len(log.home)
    assert rotated.fault().code == "untrusted_seal"
    assert replace(log, seals=(changed(log.seals[HOME], size=3),)).fault().code == "bad_seal"


def test_a_lost_blob_and_a_changed_control_record_are_caught(log):
    assert replace(log, blobs=Blobs("memory://none")).fault().code == "payload_missing"
    control = [r._replace(signature=None) if r.key == b"remit.Applied" else r for r in log.control]
    assert {fault.code for fault in replace(log, control=control).verify().faults} == {
        "no_authority"
    }


@pytest.mark.parametrize(
    ("kind", "forge", "code"),
    [
        (e.AttemptGranted, lambda it: [], "no_claim"),
        (e.Authorised, lambda it: [], "no_authority"),
        (e.AttemptGranted, lambda it: [it, changed(it, attempt=2)], "no_authority"),
        (e.Approved, lambda it: [changed(it, by="agent:support")], "no_authority"),
        (e.Executed, lambda it: [it, it], "second_commit"),
        (e.Proposed, lambda it: [it, it], "second_commit"),
        (
            e.Executed,
            lambda it: [changed(it, result=changed(it.result, inline=b"1"))],
            "bad_payload",
        ),
        (ArtifactRecorded, lambda it: [changed(it, kind="derived")], "bad_artifact"),
        (ArtifactRecorded, lambda it: [], "bad_artifact"),
    ],
)
def test_a_decider_that_breaks_a_promise_is_caught(log, kind, forge, code):
    decisions, victim = log.decisions, first_with(log, kind)
    events = [new for it in events_of(victim) for new in (forge(it) if type(it) is kind else [it])]
    decisions[victim.index] = changed(victim, events=tuple(map(pack, events)))
    fault = log.rewritten(decisions).sealed().fault(root=False)
    assert (fault.code, fault.session) == (code, victim.session)
