"""Whether the decisions on a page are what a decider wrote."""

from collections.abc import Container, Sequence

from remit.kernel.partition.pardons import require_a_deciders
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import sha256
from remit.schemas.keys import Keyring
from remit.streams.attestation_check import AttestationCheck


def first_break(
    records: Sequence[Record],
    first: int,
    keyring: Keyring | None,
    pardoned: Container[bytes] = (),
    attestations: AttestationCheck | None = None,
) -> str | None:
    """`records` are one session's, from sequence number `first`. Seals are `remit verify`'s job."""
    previous = bytes(32) if first == 1 else None
    unattested, cut_over = attestations and attestations.first_unattested(records), 1
    for number, record in enumerate(records, first):
        try:
            cut_over = require_a_deciders(record, keyring, pardoned, cut_over) if keyring else 1
        except RefusalError:
            unattested = record
        if record is unattested:
            return f"Decision {number} is not signed by a decider."
        decision = decode(record.value, Decision)
        if decision.sequence != number or previous not in (None, decision.previous_hash):
            return f"Decision {number} does not follow the one before it."
        previous = sha256(record.value)
    return None
