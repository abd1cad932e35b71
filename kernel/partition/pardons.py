"""Which records on the events topic count as a decider's: those it signed, and those pardoned."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress

from remit.schemas.codec import decode, unpack
from remit.schemas.envelopes import ControlRecord, Record
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.hashing import sha256
from remit.schemas.keys import Keyring, Purpose
from remit.schemas.pardons import Pardoned


def require_a_deciders(record: Record, keyring: Keyring, pardoned: Container[bytes]) -> None:
    """`pardoned` holds hashes, and is asked only about a record whose signature fails."""
    try:
        signer = keyring.signer(Purpose.DECISION, record.value, record.signature)
    except RefusalError:
        if sha256(record.value) in pardoned:
            return
        raise
    if signer != keyring.decider.id:
        raise RefusalError(Refusal.WRONG_ACTOR, f"it is signed by {signer}, who is no decider")


def pardons_in(control: Iterable[Record], keyring: Keyring | None) -> Iterator[Pardoned]:
    """With no keyring, signatures go unchecked: fit only for display."""
    for record in control:
        if keyring is None or keyring.has_signed(Purpose.CONTROL, record, keyring.root):
            with suppress(RefusalError):  # some other change
                yield unpack(decode(record.value, ControlRecord).message, Pardoned)
