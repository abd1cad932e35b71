"""Opaque strings that the service hands out and takes back, so that it keeps no state itself."""

import base64

from remit.console.api.errors import HttpError
from remit.console.api.keys import Caller
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import Json, canonical, parse
from remit.schemas.payloads import ErasureKey, unwrap, wrap


def _key(caller: Caller, kind: str) -> ErasureKey:
    """A handle is of one kind and for one actor, who can neither read it nor change it."""
    return ErasureKey(f"{kind} {caller.grant.actor}", caller.handles_secret)


def handle_for(caller: Caller, kind: str, value: Json) -> str:
    wrapped = wrap(canonical(value), _key(caller, kind)).inline
    return base64.urlsafe_b64encode(wrapped or b"").decode().rstrip("=")


def value_of(caller: Caller, kind: str, handle: str) -> Json:
    try:
        return parse(unwrap(base64.urlsafe_b64decode(handle + "=="), _key(caller, kind)))
    except (RefusalError, ValueError):
        detail = f"that is no {kind} that was given to {caller.grant.actor}"
        raise HttpError(404, f"unknown_{kind}", detail) from None
