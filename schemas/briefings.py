"""What a decider tells the HTTP service, which has no root secret to find it out with."""

import msgspec

from remit.schemas.hashing import keyed
from remit.schemas.keys import Key
from remit.schemas.model import Event, Intent, Name, schema
from remit.schemas.payloads import ErasureKey

# They come from the namespace's first root secret, so that a run or a visit outlasts a rotation.
SERVICE_SECRETS = ("http-handles", "console-cookie", "console-cookie-name")


@schema(776, since=2)
class AskBriefing(Intent, frozen=True, kw_only=True):
    """From the HTTP service: which of these control records are void, and how is this key known?"""

    nonce: Name
    first_offset: int
    control_offset: int
    key_id: Name | None = None


@schema(777, since=2)
class Briefed(Event, frozen=True):
    """The answer, encrypted for the service's key, once under each root secret that is live."""

    copies: tuple[bytes, ...]


class Briefing(msgspec.Struct, frozen=True):
    """What each copy holds, as MessagePack."""

    through: int  # the last control offset that it speaks of
    void_runs: list[tuple[int, int]]  # the first and last offset of each
    public_key: str  # of the namespace's first root secret, from which the others follow
    secrets: dict[str, bytes]  # by use
    digests: list[bytes]  # the SHA-256 of the key's secret, under each root secret in turn
    token: str | None  # only of a key that the service may make itself, at a sign-in


def briefing_key(service: Key, nonce: str) -> ErasureKey:
    """Only a decider can encrypt under it, and only for this one question."""
    return ErasureKey(nonce, keyed(service.secret, "remit.briefing"))
