"""Attestations, with which anyone who has the public key can tell that a decider wrote a decision.

An Ed25519 signature costs as much as thirty hashes, so one covers a group of decisions that are
appended together: it is over their Merkle root, and the offset at which they begin. Each record
carries the signature and its own path to that root, so it can be checked alone.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from remit.kernel.partition.merkle import HASH_BYTES, leaf_hash, node_hash
from remit.policy.control.root_secrets import rotation_in
from remit.schemas.codec import decode, unpack
from remit.schemas.envelopes import ControlRecord, Record
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import digest
from remit.schemas.keys import Keyring
from remit.schemas.public_keys import SIGNATURE_BYTES, is_signed
from remit.schemas.rotation import Vouched

GROUP = 16  # so a path has at most four hashes
_PATH_AT = 2 + SIGNATURE_BYTES  # after the record's place in its group, and the group's size


def attested(records: Sequence[Record], keyring: Keyring) -> Iterator[Record]:
    """`records` are one partition's, and have the consecutive offsets at which they will land."""
    for start in range(0, len(records), GROUP):
        group = records[start : start + GROUP]
        root, paths = _tree([leaf_hash(record.value) for record in group])
        first = group[0]
        statement = _statement(keyring.namespace, first.partition, first.offset, len(group), root)
        signature = keyring.signing_key.sign(statement)
        for place, record in enumerate(group):
            yield record._replace(attestation=bytes((place, len(group))) + signature + paths[place])


def is_attested(record: Record, namespace: str, public_key: str) -> bool:
    """Only at its own offset, so a copy of a true decision has none."""
    attestation = record.attestation or b""
    if len(attestation) < _PATH_AT or not attestation[0] < attestation[1] <= GROUP:
        return False
    place, size, node, at = attestation[0], attestation[1], leaf_hash(record.value), _PATH_AT
    while size > 1:
        if place ^ 1 < size:
            sibling, at = attestation[at : at + HASH_BYTES], at + HASH_BYTES
            node = node_hash(sibling, node) if place & 1 else node_hash(node, sibling)
        place, size = place >> 1, (size + 1) >> 1
    statement = _statement(
        namespace, record.partition, record.offset - attestation[0], attestation[1], node
    )
    return at == len(attestation) and is_signed(public_key, statement, attestation[2:_PATH_AT])


def _tree(level: list[bytes]) -> tuple[bytes, list[bytes]]:
    """The root, as RFC 6962 has it, and each leaf's path to it."""
    paths, height = [b""] * len(level), 0
    while (size := len(level)) > 1:
        for place in range(len(paths)):
            if (sibling := (place >> height) ^ 1) < size:
                paths[place] += level[sibling]
        level = [*map(node_hash, level[::2], level[1::2]), *level[size - size % 2 :]]
        height += 1
    return level[0], paths


def _statement(namespace: str, partition: int, offset: int, size: int, root: bytes) -> bytes:
    return digest("remit.attestation", namespace, b"%d %d %d" % (partition, offset, size), root)


class Trusted(NamedTuple):
    """What follows from one public key: a fold over the control topic that needs no secret."""

    namespace: str
    keys: tuple[str, ...]  # two, between a rotation and the record that vouches for it
    ends: tuple[int, ...] = ()  # of what is vouched for, in each partition

    def after(self, record: Record) -> "Trusted":
        """Only the newest key is heard, so whoever steals a retired one can add nothing."""
        namespace, newest = self.namespace, self.keys[-1]
        rotation = rotation_in(record, namespace)
        if rotation and is_signed(newest, rotation.statement(namespace), rotation.by_old):
            return self._replace(keys=(*self.keys, rotation.public_key))
        with suppress(RefusalError):  # some other change
            it = unpack(decode(record.value, ControlRecord).message, Vouched)
            is_true = is_signed(newest, it.statement(namespace), it.signature)
            if is_true and it.offset == record.offset:
                return Trusted(namespace, (newest,), it.ends)
        return self

    def is_sure_of(self, record: Record) -> bool:
        """Whether it counts, and still will once a rotation that is under way has been vouched."""
        if record.partition < len(self.ends) and record.offset < self.ends[record.partition]:
            return True
        return is_attested(record, self.namespace, self.keys[-1])

    def accepts(self, record: Record) -> bool:
        earlier = (is_attested(record, self.namespace, key) for key in self.keys[:-1])
        return self.is_sure_of(record) or any(earlier)
