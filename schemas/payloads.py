"""Wrapping bytes as a payload and getting them back, given whatever key and blob that takes."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from remit.schemas.envelopes import JSON, Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.hashing import sha256
from remit.schemas.model import Model

UNRECORDED = "$unrecorded"  # the one key of a result that stands in for one which was lost
INLINE_BYTES = 32 * 1024
MAX_BYTES = 64 * 1024 * 1024
TOO_LARGE = f"a payload may take {MAX_BYTES >> 20} MiB"


@dataclass(frozen=True, slots=True)
class ErasureKey:
    """Encrypts with AES-SIV, which needs no nonce, so the kernel can use it and stay pure."""

    id: str
    secret: bytes = field(repr=False)


def wrap(data: bytes, key: ErasureKey | None = None, media_type: str = JSON) -> Payload:
    if key is None:
        return Payload(sha256(data), len(data), data, None, media_type)
    stored = AESSIV(key.secret).encrypt(data, [key.id.encode()])
    return Payload(sha256(stored), len(stored), stored, key.id, media_type)


def check(payload: Payload, stored: bytes) -> None:
    require(
        len(stored) == payload.size and sha256(stored) == payload.digest,
        Refusal.BAD_PAYLOAD,
        "its digest or size does not match its bytes",
    )


def unwrap(stored: bytes, key: ErasureKey | None) -> bytes:
    if key is None:
        return stored
    try:
        return AESSIV(key.secret).decrypt(stored, [key.id.encode()])
    except InvalidTag:
        raise RefusalError(Refusal.BAD_PAYLOAD, "it was not encrypted under its key") from None


def erased(key_id: str) -> Payload:
    """Stands for a value that came after its key was gone, and reads as erased like the rest."""
    return Payload(sha256(b""), 0, b"", key_id)


_NESTING = (tuple, Model)


def payloads_in(value: object) -> Iterator[Payload]:
    """Each payload in a model, however deep."""
    if isinstance(value, Payload):
        yield value
    elif isinstance(value, _NESTING):
        for member in value if isinstance(value, tuple) else msgspec.structs.astuple(value):
            if member and isinstance(member, _NESTING):
                yield from payloads_in(member)
