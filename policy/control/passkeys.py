"""Whose passkeys are whose, and whether one of them signed a challenge.

The library is loaded only once a passkey is met. It does no I/O, and reads no clock.
"""

import base64
import re
from collections.abc import Mapping
from urllib.parse import urlsplit

import msgspec

from remit.policy.control.grants import ADMIN, Grant, require_unconfined
from remit.schemas.errors import Refusal, RefusalError, RemitError, require
from remit.schemas.keys import ACTOR, is_same_actor
from remit.schemas.passkeys import Assertion, Passkey, PasskeyEnrolled, PasskeyRemoved

MOST_FOR_A_HUMAN = 8
_PREFIX = "passkey:"
_ORIGIN = re.compile(r"https://[a-z0-9.-]+(:\d+)?|http://([a-z0-9.-]+\.)?localhost(:\d+)?")

Enrolled = Mapping[str, PasskeyEnrolled]  # by the passkey's id


def passkeys_after(
    before: Enrolled, change: PasskeyEnrolled | PasskeyRemoved, by: Grant
) -> Enrolled:
    """Nobody enrols their own by signing in, or whoever stole a visit could add theirs."""
    is_trusted = by.has_role(ADMIN) and not by.terms.account
    why = "only an admin, with a key that no sign-in made, enrols or removes a passkey"
    require(is_trusted, Refusal.ROLE_NOT_GRANTED, why)
    require_unconfined(by)
    if isinstance(change, PasskeyRemoved):
        require(change.id in before, Refusal.BAD_PASSKEY, f"no passkey has the id {change.id}")
        return {id: it for id, it in before.items() if id != change.id}
    human, new = change.human, change.passkey
    is_human = human.startswith("human:") and re.fullmatch(ACTOR, human)
    require(is_human, Refusal.BAD_PASSKEY, "only a human has a passkey")
    _require_usable(new)
    for it in before.values():  # or one device could stand for two approvers
        is_same = new.id == it.passkey.id or new.credential_id == it.passkey.credential_id
        require(not is_same, Refusal.BAD_PASSKEY, f"it is already enrolled, for {it.human}")
    why = f"{human} already has {MOST_FOR_A_HUMAN}; remove one first"
    require(len(passkeys_of(before, human)) < MOST_FOR_A_HUMAN, Refusal.BAD_PASSKEY, why)
    return {**before, new.id: change}


def passkeys_of(enrolled: Enrolled, human: str) -> list[Passkey]:
    return [it.passkey for it in enrolled.values() if is_same_actor(it.human, human)]


def site_of(origin: str) -> str:
    """WebAuthn's id of the relying party."""
    site = urlsplit(origin).hostname if _ORIGIN.fullmatch(origin) else None
    why = "passkeys need the console at an https address, or at localhost, and not at a number"
    require(site and not re.fullmatch(r"[\d.]+", site), Refusal.BAD_PASSKEY, why)
    return str(site)


def _require_usable(passkey: Passkey) -> None:
    from webauthn import helpers

    site_of(passkey.origin)
    try:
        decoded = helpers.decode_credential_public_key(passkey.public_key)
        helpers.decoded_public_key_to_cryptography(decoded)
    except Exception:  # its parser lets several kinds through
        raise RefusalError(Refusal.BAD_PASSKEY, "its public key cannot be read") from None


def require_signed(passkey: Passkey, assertion: Assertion, challenge: bytes) -> None:
    """The device must have checked who held it, by a PIN or a fingerprint, say."""
    from webauthn import helpers, verify_authentication_response
    from webauthn.helpers import structs

    answer = structs.AuthenticatorAssertionResponse(
        client_data_json=assertion.client_data,
        authenticator_data=assertion.authenticator_data,
        signature=assertion.signature,
    )
    name, site = passkey.credential_id, site_of(passkey.origin)
    try:
        verify_authentication_response(
            credential=structs.AuthenticationCredential(
                helpers.bytes_to_base64url(name), name, answer
            ),
            expected_challenge=challenge,
            expected_rp_id=site,
            expected_origin=passkey.origin,
            credential_public_key=passkey.public_key,
            credential_current_sign_count=0,  # synced passkeys keep none; a challenge counts once
            require_user_verification=True,
        )
    except Exception:  # its words may quote the sender's bytes
        why = f"it did not sign this very approval, at {passkey.origin}, with its holder verified"
        raise RefusalError(Refusal.BAD_PASSKEY, why) from None


def as_text(passkey: Passkey) -> str:
    """What its holder hands to an admin, or to an auditor. It is no secret."""
    packed = msgspec.msgpack.encode(msgspec.structs.astuple(passkey))
    return _PREFIX + base64.urlsafe_b64encode(packed).decode()


def from_text(text: str) -> Passkey:
    try:
        packed = base64.urlsafe_b64decode(text.strip().removeprefix(_PREFIX))
        fields = zip(Passkey.__struct_fields__, msgspec.msgpack.decode(packed), strict=True)
        passkey = msgspec.convert(dict(fields), Passkey)
    except (ValueError, TypeError, msgspec.DecodeError):
        why = f"That is no passkey. Copy all of the text that begins {_PREFIX} in the console."
        raise RemitError(why) from None
    _require_usable(passkey)
    return passkey
