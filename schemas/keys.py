"""Per-actor HMAC keys, all derived from one root secret, and the signatures that they make.

An actor is `kind:name`. A key id adds a generation, `agent:support:1`, so that one key can be
revoked and the actor given another.
"""

import hmac
import re
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache

from remit.schemas.envelopes import HEADER, Record
from remit.schemas.errors import Refusal, RefusalError, RemitError, require
from remit.schemas.hashing import keyed, signed_with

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


class Keyring:
    """Every key of one namespace. Only deciders and the HTTP service hold one."""

    def __init__(self, root_secret: str, namespace: str) -> None:
        self.namespace = namespace
        self._root = root_secret.encode()
        self.key = lru_cache(maxsize=4096)(self._derive)
        self.decider = self.key(f"{DECIDER}:1")
        self.root = self.key(f"{ROOT}:1")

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
