"""Turning records and events into JSON, with their payloads opened."""

import dataclasses
from collections.abc import Callable
from typing import Any

import msgspec

from remit.projections.sessions import SessionRecord
from remit.schemas.envelopes import JSON, Payload
from remit.schemas.errors import Refusal, suppress_refusal
from remit.schemas.hashing import Json, parse
from remit.storage.personal import ERASED as ERASED
from remit.storage.personal import PERSONAL_JSON, revealed, tokens_in
from remit.storage.vault import Vault


def value_of(payload: Payload, vault: Vault) -> Json:
    if payload.media_type not in (JSON, PERSONAL_JSON):
        return f"[{payload.size} bytes of {payload.media_type}]"
    return vault.open(payload)


def with_tokens(payload: Payload, vault: Vault) -> Json:
    """For a fold, whose state is kept: personal values stay hidden until the state is read."""
    is_personal = payload.media_type == PERSONAL_JSON
    return parse(vault.with_tokens(payload)) if is_personal else value_of(payload, vault)


def readable(state: bytes, vault: Vault) -> bytes:
    """A fold's state with its personal values. Anyone's text may look like a token, and stays."""
    texts: dict[str, str | None] = {}
    for token in (tokens := tokens_in(state)):
        with suppress_refusal(Refusal.PAYLOAD_MISSING, Refusal.BAD_PAYLOAD):
            texts |= vault.texts_of([token])
    return revealed(state, texts) if tokens else state


def opened(payload: Payload | None, vault: Vault) -> Json:
    with suppress_refusal(Refusal.PAYLOAD_ERASED):
        return payload and value_of(payload, vault)
    return ERASED


def plain(value: Any, vault: Vault, open_: Callable[[Payload, Vault], Json] = opened) -> Json:
    match value:
        case Payload():
            return open_(value, vault)
        case SessionRecord():
            fields = msgspec.structs.asdict(value) | {"status": value.status}
            del fields["offsets"], fields["notices"]
        case msgspec.Struct():
            fields = msgspec.structs.asdict(value)
        case dict():
            fields = value
        case list() | tuple():
            return [plain(each, vault, open_) for each in value]
        case _ if dataclasses.is_dataclass(value):
            fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        case _:
            return value.hex() if isinstance(value, bytes) else value
    return {name: plain(each, vault, open_) for name, each in fields.items()}
