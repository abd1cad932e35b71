"""Sealing values as payloads and opening them, with the blobs and keys that this takes."""

import asyncio

import msgspec

from remit.schemas import payloads
from remit.schemas.blobs import BlobError, Blobs
from remit.schemas.envelopes import JSON, Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.hashing import Json, canonical, digest, parse
from remit.schemas.payloads import ErasureKey
from remit.schemas.redaction import redact

KEYS = "keys/"
KEY_BYTES = 64  # AES-256-SIV

_TAG_BYTES = 16  # what encryption adds


class Vault:
    """The `a…` methods leave the event loop only when they must touch the blob store."""

    def __init__(self, blobs: Blobs) -> None:
        self.blobs = blobs

    def key(self, key_id: str) -> ErasureKey:
        secret = self.blobs.read(key_name(key_id))
        if secret is None:
            raise RefusalError(Refusal.PAYLOAD_ERASED, "the session's key has been erased")
        return ErasureKey(key_id, secret)

    def stored(self, payload: Payload) -> bytes:
        if payload.inline is not None:
            return payload.inline
        try:
            stored = self.blobs.get(payload.digest.hex())
        except BlobError:
            missing = f"blob {payload.digest.hex()} is not in the store, or is damaged"
            raise RefusalError(Refusal.PAYLOAD_MISSING, missing) from None
        payloads.check(payload, stored)
        return stored

    def seal_bytes(self, data: bytes, key_id: str | None, media_type: str = JSON) -> Payload:
        fits = len(data) + _TAG_BYTES <= payloads.MAX_BYTES
        require(fits, Refusal.PAYLOAD_TOO_LARGE, payloads.TOO_LARGE)
        payload = payloads.wrap(data, self.key(key_id) if key_id else None, media_type)
        if payload.inline is None or payload.size <= payloads.INLINE_BYTES:
            return payload
        self.blobs.put(payload.inline)
        return msgspec.structs.replace(payload, inline=None)

    def open_bytes(self, payload: Payload) -> bytes:
        key = self.key(payload.key_id) if payload.key_id else None
        return payloads.unwrap(self.stored(payload), key)

    def seal(self, value: Json, key_id: str | None = None) -> Payload:
        return self.seal_bytes(canonical(value), key_id)

    def open(self, payload: Payload | None) -> Json:
        return None if payload is None else parse(self.open_bytes(payload))

    async def aseal_redacted(
        self, value: Json, key_id: str | None = None, *, by_name: bool = True
    ) -> Payload:
        """For text that nobody chose to keep, such as an error or a model's reply."""
        if len(canonical(value)) <= payloads.INLINE_BYTES:  # it also refuses what nests too deep
            value, kinds = redact(value, by_name=by_name)
        else:
            value, kinds = await asyncio.to_thread(redact, value, by_name=by_name)
        return msgspec.structs.replace(await self.aseal(value, key_id), redactions=kinds)

    async def aseal(self, value: Json, key_id: str | None = None) -> Payload:
        data = canonical(value)
        if key_id is None and len(data) <= payloads.INLINE_BYTES:
            return payloads.wrap(data)
        return await asyncio.to_thread(self.seal_bytes, data, key_id)

    async def aopen_bytes(self, payload: Payload) -> bytes:
        if payload.key_id is None and payload.inline is not None:
            return payload.inline
        return await asyncio.to_thread(self.open_bytes, payload)

    async def aopen(self, payload: Payload | None) -> Json:
        return None if payload is None else parse(await self.aopen_bytes(payload))


def key_name(key_id: str) -> str:
    """Where the blob store keeps an erasure key."""
    return KEYS + digest("remit.erasure-key", key_id).hex()
