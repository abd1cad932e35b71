"""Per-actor HMAC keys, all derived from one root secret, and the signatures that they make.

An actor is `kind:name`. A key id adds a generation, `agent:support:1`, so that one key can be
revoked and the actor given another. A rotation keeps each key's id, and changes its secret.
"""

import hmac
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, lru_cache

from remit.schemas.envelopes import HEADER, Record
from remit.schemas.errors import Refusal, RefusalError, RemitError, require
from remit.schemas.hashing import keyed, signed_with
from remit.schemas.public_keys import SigningKey

ALGORITHM = "hmac-sha256"
ACTOR = r"(?:human|agent|system):[A-Za-z0-9][A-Za-z0-9._@+-]{0,127}"
KEY_ID = ACTOR + r":[1-9][0-9]{0,8}"

ROOT = "system:root"
DECIDER = "system:decider"
WORKER = "system:worker"

_SIGNATURE = re.compile(rf"{ALGORITHM} ({KEY_ID}) ([0-9a-f]{{64}})".encode())
_TOKEN = re.compile(rf"({KEY_ID}):([0-9a-f]{{64}})")


class Purpose(StrEnum):
    """What a signature is for, so that one made for one topic is worthless on another."""

    COMMAND = "remit.command"
    DECISION = "remit.decision"
    ORDER = "remit.order"
    CONTROL = "remit.control"
    PLACE = "remit.place"
    CONNECT = "remit.connect"  # a caller's proof, on the direct route
    WELCOME = "remit.welcome"  # the decider's


def actor_of(key_id: str) -> str:
    return key_id.rpartition(":")[0]


def name_of(actor: str) -> str:
    return actor.partition(":")[2]


def is_same_actor(one: str | None, other: str | None) -> bool:
    """Blind to case. Use it where being the same restricts someone, never where it permits."""
    return one is not None and other is not None and one.lower() == other.lower()


def checked_actor(actor: str) -> str:
    if not re.fullmatch(ACTOR, actor):
        raise RemitError(
            f"{actor!r} is not an actor. Write human:NAME, agent:NAME or system:NAME, "
            "with up to 128 letters, digits and . _ @ + - in the name."
        )
    return actor


def read_signature(signature: bytes | None) -> tuple[str, bytes]:
    """The key id that a signature header names, and its MAC. Nothing is verified."""
    if signature is None:
        raise RefusalError(Refusal.UNSIGNED, f"the record has no {HEADER} header")
    if not (found := _SIGNATURE.fullmatch(signature)):
        raise RefusalError(Refusal.BAD_SIGNATURE, f"the header is not '{ALGORITHM} KEY_ID HEX'")
    return found[1].decode(), bytes.fromhex(found[2].decode())


@dataclass(frozen=True, slots=True)
class Key:
    id: str
    secret: bytes = field(repr=False)

    @classmethod
    def parse(cls, token: str) -> "Key":
        if not (found := _TOKEN.fullmatch(token.strip())):
            raise RemitError("That is not a Remit key. Make one with: remit key agent:NAME")
        return cls(found[1], bytes.fromhex(found[2]))

    @property
    def actor(self) -> str:
        return actor_of(self.id)

    @property
    def token(self) -> str:
        """The key as one string: the value of REMIT_KEY, and the HTTP bearer token."""
        return f"{self.id}:{self.secret.hex()}"

    def sign(self, purpose: Purpose, namespace: str, data: bytes) -> bytes:
        mac = signed_with(self.secret, purpose, namespace, data)
        return f"{ALGORITHM} {self.id} {mac.hex()}".encode()

    def is_among(self, signatures: bytes | None, purpose: Purpose, ns: str, data: bytes) -> bool:
        """An order is signed once for each worker key, with commas between."""
        own = self.sign(purpose, ns, data)
        return any(hmac.compare_digest(own, each) for each in (signatures or b"").split(b","))


class MissingSecret(RemitError):
    def __init__(self, namespace: str, number: int) -> None:
        super().__init__(
            f"The namespace {namespace} has rotated to root secret {number}, which this process "
            "lacks. Set REMIT_ROOT_SECRET to the newest, and REMIT_OLD_ROOT_SECRETS to all the "
            "others, oldest first."
        )


class Keyring:
    """Every key that one root secret gives a namespace, and the way to its `earlier` secrets.

    Only the control topic says which of them is in force: see `InForce`.
    """

    def __init__(self, root_secret: str, namespace: str, earlier: Sequence[str] = ()) -> None:
        self.namespace, self.number = namespace, len(earlier) + 1
        self._root = root_secret.encode()
        before = Keyring(earlier[-1], namespace, earlier[:-1]).all if earlier else []
        self.all: list[Keyring] = [*before, self]  # oldest first
        self.key = lru_cache(maxsize=4096)(self._derive)
        self.decider = self.key(f"{DECIDER}:1")
        self.root = self.key(f"{ROOT}:1")
        self.for_decisions = self.key(f"{DECIDER}:{self.number}")  # so each names its secret

    def at(self, number: int) -> "Keyring":
        if number > self.number:
            raise MissingSecret(self.namespace, number)
        return self.all[number - 1]

    @cached_property
    def signing_key(self) -> SigningKey:
        return SigningKey(self._root.decode(), self.namespace)

    def number_of(self, key: Key) -> int | None:
        """Which of the secrets a key comes from, if any."""
        own = (it for it in self.all if hmac.compare_digest(it.key(key.id).secret, key.secret))
        return next((it.number for it in own), None)

    def any_signer(self, purpose: Purpose, data: bytes, signature: bytes | None) -> tuple[str, int]:
        """Like `signer`, but under an earlier secret too, and with that secret's number."""
        try:
            return self.signer(purpose, data, signature), self.number
        except RefusalError:
            for earlier in reversed(self.all[:-1]):
                with suppress(RefusalError):
                    return earlier.signer(purpose, data, signature), earlier.number
            raise

    def _derive(self, key_id: str) -> Key:
        return Key(key_id, keyed(self._root, "remit.key", self.namespace, key_id))

    def secret(self, use: str) -> bytes:
        """A secret for some use other than signing, such as fingerprints."""
        return keyed(self._root, "remit.secret", self.namespace, use)

    def signer(self, purpose: Purpose, data: bytes, signature: bytes | None) -> str:
        """The id of the key that signed `data`."""
        key_id, mac = read_signature(signature)
        expected = signed_with(self.key(key_id).secret, purpose, self.namespace, data)
        require(
            hmac.compare_digest(mac, expected),
            Refusal.BAD_SIGNATURE,
            "the key is not from this namespace and root secret, or the bytes were changed",
        )
        return key_id

    def has_signed(self, purpose: Purpose, record: Record, by: Key | None = None) -> bool:
        """Whether this key signed the record, or else any key of this namespace and secret."""
        try:
            key_id = self.signer(purpose, record.value, record.signature)
        except RefusalError:
            return False
        return by is None or key_id == by.id
