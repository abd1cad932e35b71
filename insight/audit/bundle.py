"""One session as a JSON file that proves itself to anyone who has the public key."""

from collections.abc import Collection, Iterable
from contextlib import closing
from typing import Literal

import msgspec

from remit.insight.audit.faults import Fault, Flaw, Report, expect
from remit.insight.audit.scratch import Scratch
from remit.insight.audit.sessions import SessionAudit
from remit.kernel.partition.checkpoints import checkpoint_of, subtrees_of
from remit.kernel.partition.merkle import Prover, leaf_hash, verify_inclusion
from remit.schemas.codec import decode, events_of
from remit.schemas.envelopes import Decision, Payload, Record
from remit.schemas.errors import Refusal, RefusalError, RemitError, require
from remit.schemas.model import Count, Name
from remit.schemas.payloads import payloads_in
from remit.schemas.retention import CHECKPOINT
from remit.storage.seals import Hash, Seal
from remit.storage.vault import Vault

MAX_BYTES = 256 << 20
_TOO_LARGE = f"a bundle may take {MAX_BYTES >> 20} MiB; export the namespace instead"


class Proven(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    decision: bytes
    proof: tuple[bytes, ...]


class Bundle(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    format: Literal["remit.bundle/1"]
    session: Name
    length: Count
    seal: Seal
    decisions: tuple[Proven, ...]
    blobs: dict[Hash, bytes]


def make_bundle(session: str, records: Iterable[Record], seal: Seal, vault: Vault) -> bytes:
    """The session as far as the seal covers it. `records` are its whole partition's."""
    prover, key, own = Prover(), session.encode(), {}
    index, reserved = 0, CHECKPOINT.encode()
    for record in records:
        decision = decode(record.value, Decision) if record.key.startswith(reserved) else None
        if decision and (checkpoint := checkpoint_of(decision)):
            for _, height, subtree in subtrees_of(checkpoint, decision.index):
                prover.append(subtree, height=height)
            index = decision.index
        else:
            prover.append(leaf_hash(record.value), mark=record.key == key)
            if record.key == key:
                own[index] = record.value
        if (index := index + 1) >= seal.size:
            break
    if prover.root().hex() != seal.root:
        raise RemitError(f"Partition {seal.partition} does not match its seal. Run: remit verify")
    events = (event for stored in own.values() for event in events_of(decode(stored, Decision)))
    large = {each for event in events for each in payloads_in(event) if each.inline is None}
    require(sum(each.size for each in large) <= MAX_BYTES, Refusal.OVERSIZED, _TOO_LARGE)
    blobs = {each.digest.hex(): vault.stored(each) for each in large}
    proven = tuple(Proven(stored, tuple(prover.inclusion_proof(i))) for i, stored in own.items())
    bundle = Bundle("remit.bundle/1", session, len(proven), seal, proven, blobs)
    data = msgspec.json.encode(bundle, order="deterministic") + b"\n"
    require(len(data) <= MAX_BYTES, Refusal.OVERSIZED, _TOO_LARGE)
    return data


def read_bundle(data: bytes) -> Bundle:
    require(len(data) <= MAX_BYTES, Refusal.OVERSIZED, _TOO_LARGE)
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"), type=Bundle)
    except (msgspec.DecodeError, UnicodeError) as error:
        why = f"this is no bundle ({str(error)[:200]}); get one with: remit export SESSION"
        raise RefusalError(Refusal.UNPARSEABLE, why) from None


def verify_bundle(bundle: Bundle, keys: Collection[str]) -> Report:
    seal, report, index = bundle.seal, Report(bundle.seal.namespace), None

    def blob(payload: Payload) -> bytes:
        name = payload.digest.hex()
        require(name in bundle.blobs, Refusal.PAYLOAD_MISSING, f"the bundle lacks blob {name}")
        return bundle.blobs[name]

    with closing(Scratch()) as scratch:
        sessions = SessionAudit(report, scratch, blob)
        try:
            expect(seal.key in keys, Flaw.UNTRUSTED_SEAL, f"it is sealed by {seal.key}")
            expect(seal.is_signed, Flaw.BAD_SEAL, "the seal does not match its signature")
            for number, proven in enumerate(bundle.decisions, 1):
                index = None
                decision = _proven(bundle, proven, number)
                index = decision.index
                sessions.check(decision, proven.decision)
            found, index = len(bundle.decisions), None
            expect(0 < found == bundle.length, Flaw.CUT_OFF, f"it has {found} of {bundle.length}")
        except RefusalError as why:
            fault = Fault(why.code, why.detail, seal.partition, index, session=bundle.session)
            report.faults.append(fault)
    report.sealed = report.decisions
    report.cannot("Whether the session went on: a proof shows what is in the log, not what is not.")
    report.cannot("Grants and halts: they are in the control topic.")
    return report


def _proven(bundle: Bundle, proven: Proven, number: int) -> Decision:
    seal, entry = bundle.seal, f"entry {number} of the bundle"
    try:
        decision = decode(proven.decision, Decision)
    except RefusalError as why:
        raise RefusalError(why.code, f"{entry}: {why.detail}") from None
    is_sealed = verify_inclusion(
        leaf=leaf_hash(proven.decision),
        index=decision.index,
        size=seal.size,
        root=bytes.fromhex(seal.root),
        proof=proven.proof,
    )
    expect(is_sealed, Flaw.BAD_PROOF, f"{entry} is not a decision that was sealed")
    place = decision.namespace, decision.partition, decision.session
    is_home = place == (seal.namespace, seal.partition, bundle.session)
    expect(is_home, Flaw.OUT_OF_PLACE, f"{entry} is another session's")
    return decision
