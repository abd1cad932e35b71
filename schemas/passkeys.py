"""Passkeys: an approval that only the approver's own device could have made."""

from typing import Annotated

from msgspec import Meta

from remit.schemas.envelopes import Payload
from remit.schemas.hashing import digest
from remit.schemas.model import Change, Event, Model, Name, schema

Bytes = Annotated[bytes, Meta(min_length=1, max_length=2048)]


class Passkey(Model, frozen=True):
    """The public half, in COSE form, and the address of the console that it was made for."""

    credential_id: Bytes
    public_key: Bytes
    origin: Name

    @property
    def id(self) -> str:
        return digest("remit.passkey", self.public_key)[:8].hex()


class Assertion(Model, frozen=True):
    """What an authenticator answers to a challenge, as WebAuthn defines it."""

    credential_id: Bytes
    client_data: Bytes
    authenticator_data: Bytes
    signature: Bytes


def salted(salt: str, args: bytes) -> bytes:
    """`args` is their JSON with each personal value still hidden, and the salt is erased with the
    session. So after either kind of erasure, the digest gives nothing away.
    """
    return digest("remit.signed-arguments", salt, args)


def challenge_for(key: str, binding: str, tool: str, role: str, args_digest: bytes) -> bytes:
    """What a passkey signs. The key names one operation in one session of one namespace."""
    return digest("remit.approval", key, binding, tool, role, args_digest)


@schema(752, since=2)
class PasskeyEnrolled(Change, frozen=True):
    """An admin vouches that this passkey is this human's."""

    human: Name
    passkey: Passkey


@schema(753, since=2)
class PasskeyRemoved(Change, frozen=True):
    """A passkey no longer counts, and nor do its approvals of calls that are not yet sent."""

    id: Name


@schema(754, since=2)
class PasskeySigned(Event, frozen=True, kw_only=True):
    """The approval just given was signed with a passkey. Its public key can check this."""

    key: str
    by: str
    passkey: str
    binding: str
    tool: str
    role: str
    args_digest: bytes
    salt: Payload
    assertion: Assertion

    @property
    def challenge(self) -> bytes:
        return challenge_for(self.key, self.binding, self.tool, self.role, self.args_digest)
