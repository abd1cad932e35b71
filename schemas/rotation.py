"""Replacing the root secret. A namespace numbers its secrets from 1, in the order of their use."""

from typing import ClassVar

from remit.schemas.hashing import digest
from remit.schemas.model import Change, Count, Event, Intent, Name, schema


@schema(770, since=2)
class Rotated(Change, frozen=True, kw_only=True):
    """The next root secret is in force. Keys of the last one work until the window ends.

    The old secret and the new both sign it with Ed25519, so that a reader who knows only the old
    public key can follow. It counts only at the offset that it names, so no copy of it does.
    """

    number: Count
    public_key: Name
    window_ends_ms: Count
    offset: Count
    by_old: bytes = b""
    by_new: bytes = b""

    def statement(self, namespace: str) -> bytes:
        parts = self.number, self.public_key, self.window_ends_ms, self.offset
        return digest("remit.rotated", namespace, *map(str, parts))


@schema(771, since=2)
class WindowClosed(Change, frozen=True):
    """Keys of the last root secret stop working now, though their window had not ended."""


@schema(772, since=2)
class Vouched(Change, frozen=True, kw_only=True):
    """Deciders have accepted all that the events topic holds before these offsets.

    From there on, a decision needs an attestation under the key that signed this, or a later one.
    """

    ends: tuple[Count, ...]
    offset: Count
    signature: bytes = b""

    def statement(self, namespace: str) -> bytes:
        return digest("remit.vouched", namespace, *map(str, (self.offset, *self.ends)))


@schema(773, since=2)
class ExpectSecret(Intent, frozen=True):
    """Before a rotation: refused unless the partition's decider has been given this secret."""

    number: Count
    public_key: Name


@schema(774, since=2)
class FollowRotation(Intent, frozen=True):
    """From a decider to its own partition: another root secret is in force, so record that."""

    outlives_expiry: ClassVar[bool] = True


@schema(775, since=2)
class PartitionRotated(Event, frozen=True):
    """The cut-over: from here on, no decision of this partition counts under an earlier secret."""

    number: int
