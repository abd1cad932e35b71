"""Which root secret is in force, and whether keys of the one before it still work."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce
from typing import NamedTuple

from remit.schemas.codec import decode, unpack
from remit.schemas.envelopes import ControlRecord, Record
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.keys import Keyring, MissingSecret, Purpose
from remit.schemas.public_keys import is_signed
from remit.schemas.rotation import Rotated


class InForce(NamedTuple):
    number: int = 1
    window_ends_ms: int = 0

    def live(self, keyring: Keyring, now_ms: int) -> list[Keyring]:
        """The secret in force, and then the last one while its window is open."""
        earlier = [keyring.at(self.number - 1)] if now_ms < self.window_ends_ms else []
        return [keyring.at(self.number), *earlier]

    def has_retired(self, number: int, now_ms: int) -> bool:
        return number < self.number - (now_ms < self.window_ends_ms)

    def require_unretired(self, number: int, key_id: str, now_ms: int) -> None:
        if self.has_retired(number, now_ms):
            why = f"its root secret is retired; get a new token with: remit key renew {key_id}"
            raise RefusalError(Refusal.GRANT_EXPIRED, why)

    def signer(
        self, keyring: Keyring, purpose: Purpose, record: Record, now_ms: int
    ) -> tuple[str, int]:
        """The key that signed, and its secret's number. One not yet in force counts for nothing."""
        key_id, number = keyring.at(self.number).any_signer(purpose, record.value, record.signature)
        if number != self.number:
            self.require_unretired(number, key_id, now_ms)
        return key_id, number

    def after(self, rotation: Rotated) -> "InForce":
        require(
            rotation.number == self.number + 1,
            Refusal.STALE_CONTROL,
            f"root secret {self.number} is in force",
        )
        return InForce(rotation.number, rotation.window_ends_ms)


def rotation_in(record: Record, namespace: str) -> Rotated | None:
    """One that lies in its place, from someone who holds its new secret. That may be anyone."""
    with suppress(RefusalError):  # some other change
        it = unpack(decode(record.value, ControlRecord).message, Rotated)
        is_whole = is_signed(it.public_key, it.statement(namespace), it.by_new)
        return it if is_whole and it.offset == record.offset else None
    return None


def following(rotation: Rotated, keyring: Keyring) -> Keyring:
    """A process that lacks the new secret must stop: it would take all that follows as void."""
    new = keyring.at(rotation.number)
    if new.signing_key.public != rotation.public_key:
        raise MissingSecret(keyring.namespace, rotation.number)
    return new


def with_secrets(control: Iterable[Record], keyring: Keyring) -> Iterator[tuple[Record, Keyring]]:
    """Each record of the whole control topic, with the secret that is in force just before it."""
    in_force = keyring.at(1)
    for record in control:
        yield record, in_force
        in_force = _after(record, in_force, keyring)


def last_in_force(control: Iterable[Record], keyring: Keyring) -> Keyring:
    return reduce(lambda before, record: _after(record, before, keyring), control, keyring.at(1))


def _after(record: Record, before: Keyring, keyring: Keyring) -> Keyring:
    if before.has_signed(Purpose.CONTROL, record, before.root):
        rotation = rotation_in(record, keyring.namespace)
        if rotation and rotation.number == before.number + 1:
            return following(rotation, keyring)
    return before
