"""Which records on the events topic count as a decider's: those it signed, and those pardoned."""

from collections.abc import Container, Iterable, Iterator
from contextlib import suppress

from remit.policy.control.root_secrets import with_secrets
from remit.schemas.codec import decode, unpack
from remit.schemas.envelopes import ControlRecord, Record
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.hashing import sha256
from remit.schemas.keys import Keyring, Purpose
from remit.schemas.pardons import Pardoned


def signing_keyring(record: Record, keyring: Keyring) -> Keyring:
    """The secret that a decision's signature names, or else the newest. Nothing is verified."""
    for each in keyring.all[:-1]:
        if (record.signature or b"").split(b" ")[1:2] == [each.for_decisions.id.encode()]:
            return each
    return keyring


def require_a_deciders(
    record: Record, keyring: Keyring, pardoned: Container[bytes], cut_over: int = 1
) -> int:
    """`pardoned` holds hashes, and is asked only about a record whose signature fails.

    `cut_over` is the number of the secret that the partition has reached, and so is the result:
    after one decision under a secret, none counts under an earlier one.
    """
    under = signing_keyring(record, keyring)
    try:
        signer = under.signer(Purpose.DECISION, record.value, record.signature)
        require(under.number >= cut_over, Refusal.BAD_SIGNATURE, "its root secret was retired")
    except RefusalError:
        if sha256(record.value) in pardoned:
            return cut_over
        raise
    if signer != under.for_decisions.id:
        raise RefusalError(Refusal.WRONG_ACTOR, f"it is signed by {signer}, who is no decider")
    return under.number


def pardons_in(control: Iterable[Record], keyring: Keyring | None) -> Iterator[Pardoned]:
    """With a keyring, give the whole topic. With none, nothing is checked: only for display."""
    if keyring:
        each = with_secrets(control, keyring)
        control = (it for it, under in each if under.has_signed(Purpose.CONTROL, it, under.root))
    for record in control:
        with suppress(RefusalError):  # some other change
            yield unpack(decode(record.value, ControlRecord).message, Pardoned)
