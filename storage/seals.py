"""Seals: a partition's Merkle root, signed with Ed25519 so that anyone can check it."""

import re
from collections.abc import Iterable
from typing import Annotated

import msgspec
from msgspec.structs import replace

from remit.schemas.errors import Refusal, RefusalError, RemitError
from remit.schemas.hashing import digest
from remit.schemas.model import Count, Name
from remit.schemas.public_keys import PUBLIC_KEY, SigningKey, is_signed
from remit.storage.blobs import SEALS, Blobs

Hash = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Signature = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{128}\Z")]


class ControlSeal(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The control topic, up to and with `offset`, has this hash chain."""

    offset: Count
    chain: Hash
    signature: Signature

    def statement(self, seal: "Seal") -> bytes:
        return digest("remit.control-seal", seal.statement, str(self.offset), self.chain)


class Seal(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """The first `size` decisions of a partition have this root. It is kept as JSON."""

    namespace: Name
    partition: Count
    size: Count
    root: Hash
    at_ms: Annotated[int, msgspec.Meta(ge=0, le=2**47)]
    key: Annotated[str, msgspec.Meta(pattern=PUBLIC_KEY)]
    signature: Signature
    control: ControlSeal | None = None  # signed apart, so that an older check of the rest holds

    @property
    def statement(self) -> bytes:
        parts = self.namespace, self.partition, self.size, self.root, self.at_ms, self.key
        return digest("remit.seal", *map(str, parts))

    @property
    def is_signed(self) -> bool:
        """By the key that it names. Whether to trust that key is for the reader to say."""
        parts = [(self.statement, self.signature)]
        parts += [(self.control.statement(self), self.control.signature)] if self.control else []
        return all(is_signed(self.key, said, bytes.fromhex(by)) for said, by in parts)


class SealKey(SigningKey):
    def __init__(self, secret: str, namespace: str) -> None:
        super().__init__(secret, namespace)
        self._namespace = namespace

    def seal(self, partition: int, size: int, root: bytes, at_ms: int) -> Seal:
        seal = Seal(self._namespace, partition, size, root.hex(), at_ms, self.public, "")
        return replace(seal, signature=self.sign(seal.statement).hex())

    def with_control(self, seal: Seal, offset: int, chain: bytes) -> Seal:
        part = ControlSeal(offset, chain.hex(), "")
        return replace(seal, control=replace(part, signature=self.sign(part.statement(seal)).hex()))


def checked_public_key(text: str) -> str:
    if not re.match(PUBLIC_KEY, key := text.strip().lower()):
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


def stored_seals(
    blobs: Blobs, namespace: str, partition: int | None = None, *, since_ms: int = 0
) -> list[Seal]:
    """A decider names a file for when it first wrote it. Any from before `since_ms` is not read."""

    def is_wanted(name: str) -> bool:
        first_ms = name.rpartition("/")[2]
        return not first_ms.isdecimal() or int(first_ms) >= since_ms

    names = filter(is_wanted, blobs.names(seal_folder(namespace, partition)))
    return [seal for name in names for seal in parse_seals(blobs.read(name) or b"[]", name)]
