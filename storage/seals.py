"""Seals: a partition's Merkle root, signed with Ed25519 so that anyone can check it."""

import re
from collections.abc import Iterable
from typing import Annotated

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ed25519

from remit.schemas.errors import Refusal, RefusalError, RemitError
from remit.schemas.hashing import digest, keyed
from remit.schemas.model import Count, Name
from remit.storage.blobs import SEALS, Blobs

_PUBLIC_KEY = r"\Aed25519:[0-9a-f]{64}\Z"

Hash = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]


class Seal(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The first `size` decisions of a partition have this root. It is kept as JSON."""

    namespace: Name
    partition: Count
    size: Count
    root: Hash
    at_ms: Annotated[int, msgspec.Meta(ge=0, le=2**47)]
    key: Annotated[str, msgspec.Meta(pattern=_PUBLIC_KEY)]
    signature: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{128}\Z")]

    @property
    def statement(self) -> bytes:
        parts = self.namespace, self.partition, self.size, self.root, self.at_ms, self.key
        return digest("remit.seal", *map(str, parts))

    @property
    def is_signed(self) -> bool:
        """By the key that it names. Whether to trust that key is for the reader to say."""
        raw = bytes.fromhex(self.key.partition(":")[2])
        try:
            key = ed25519.Ed25519PublicKey.from_public_bytes(raw)
            key.verify(bytes.fromhex(self.signature), self.statement)
        except InvalidSignature:
            return False
        return True


class SealKey:
    def __init__(self, secret: str, namespace: str) -> None:
        self._namespace = namespace
        seed = keyed(secret.encode(), "remit.seal-key", namespace)
        self._private = ed25519.Ed25519PrivateKey.from_private_bytes(seed)
        self.public = "ed25519:" + self._private.public_key().public_bytes_raw().hex()

    def seal(self, partition: int, size: int, root: bytes, at_ms: int) -> Seal:
        seal = Seal(self._namespace, partition, size, root.hex(), at_ms, self.public, "")
        return msgspec.structs.replace(seal, signature=self._private.sign(seal.statement).hex())


def checked_public_key(text: str) -> str:
    if not re.match(_PUBLIC_KEY, key := text.strip().lower()):
        raise RemitError(
            "A public key is ed25519: and 64 hex digits. See: remit export --public-key"
        )
    return key


def dump_seals(seals: Iterable[Seal]) -> bytes:
    return msgspec.json.format(msgspec.json.encode(list(seals))) + b"\n"


def parse_seals(data: bytes, source: str) -> list[Seal]:
    try:
        return msgspec.json.decode(data.decode("utf-8-sig"), type=list[Seal])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise RefusalError(Refusal.UNPARSEABLE, f"{source} is no list of seals: {error}") from None


def seal_folder(namespace: str, partition: int | None = None) -> str:
    """Where the blob store keeps seals, out of reach of whoever can write to Kafka."""
    return f"{SEALS}{namespace}/" + ("" if partition is None else f"{partition}/")


def stored_seals(blobs: Blobs, namespace: str, partition: int | None = None) -> list[Seal]:
    names = blobs.names(seal_folder(namespace, partition))
    return [seal for name in names for seal in parse_seals(blobs.read(name) or b"[]", name)]
