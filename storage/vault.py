"""Wrapping values as payloads and opening them, with the blobs and keys that this takes."""

import asyncio
import copy
import math
import threading
import time
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile
from typing import Any, Self, TypeVar

import msgspec

from remit.schemas import payloads
from remit.schemas.envelopes import JSON, Payload
from remit.schemas.errors import Refusal, RefusalError, require, suppress_refusal
from remit.schemas.hashing import Json, canonical, parse
from remit.schemas.payloads import ErasureKey
from remit.schemas.vault import key_name, tombstone, write_off
from remit.storage.blobs import BlobCorrupt, BlobMissing, Blobs, BlobStoreUnavailable
from remit.storage.personal import PERSONAL_JSON, Known, key_id_of, revealed, text_of, tokens_in
from remit.text.redaction import redact

T = TypeVar("T")

KEY_BYTES = 64  # AES-256-SIV
KEY_KEPT_S = 2.0  # by any process

_TAG_BYTES = 16  # what encryption adds
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 2
_REQUESTS_AT_ONCE = 32  # asyncio's own pool is sized by cores, and a far store would fill it


class Vault:
    """The `a…` methods leave the event loop only when they must touch the blob store.

    If it is away, they wait for `wait_s` before they raise `BlobStoreUnavailable`. A key serves
    for `keeps_keys_s` from when its read began, and an erasure waits that long.
    """

    def __init__(self, blobs: Blobs, wait_s: float = 0, keeps_keys_s: float = 0) -> None:
        self.blobs, self.wait_s, self.keeps_keys_s = blobs, wait_s, keeps_keys_s
        self._kept: dict[str, tuple[ErasureKey, float]] = {}  # with when it lapses, oldest first
        self._keeping = threading.Lock()
        self._threads = ThreadPoolExecutor(_REQUESTS_AT_ONCE)
        self.known: Known | None = None

    def remembering(self) -> Self:
        """For one piece of work. A personal value that it has opened stays out of `awrap`."""
        scoped = copy.copy(self)
        scoped.known = Known()
        return scoped

    def without_waiting(self) -> Self:
        """It raises as soon as the store is away. It shares the keys that this one keeps."""
        prompt = copy.copy(self)
        prompt.wait_s = 0
        return prompt

    def key(self, key_id: str) -> ErasureKey:
        if key := self._kept_key(key_id):
            return key
        lapses_s = time.monotonic() + self.keeps_keys_s
        key = self._read_key(key_id)
        if self.keeps_keys_s:
            with self._keeping:
                self._kept[key_id] = key, lapses_s
        return key

    def _kept_key(self, key_id: str) -> ErasureKey | None:
        with self._keeping:
            now_s = time.monotonic()
            for lapsed in [*takewhile(lambda it: self._kept[it][1] <= now_s, self._kept)]:
                del self._kept[lapsed]
            key, lapses_s = self._kept.get(key_id, (None, now_s))
        return key if now_s < lapses_s else None

    def _read_key(self, key_id: str) -> ErasureKey:
        """A key that is gone is erased only if the store says so. Otherwise it is missing."""
        if (secret := self.blobs.read(name := key_name(key_id))) is not None:
            return ErasureKey(key_id, secret)
        if any(self.blobs.read(note(name)) is not None for note in (tombstone, write_off)):
            raise RefusalError(Refusal.PAYLOAD_ERASED, "the session's key has been erased")
        raise RefusalError(
            Refusal.PAYLOAD_MISSING, f"the key {key_id[:64]} is not in the store, nor was it erased"
        )

    def stored(self, payload: Payload) -> bytes:
        if payload.inline is not None:
            return payload.inline
        try:
            stored = self.blobs.get(payload.digest.hex())
        except (BlobMissing, BlobCorrupt):
            missing = f"blob {payload.digest.hex()} is not in the store, or is damaged"
            raise RefusalError(Refusal.PAYLOAD_MISSING, missing) from None
        payloads.check(payload, stored)
        return stored

    def wrap_bytes(self, data: bytes, key_id: str | None, media_type: str = JSON) -> Payload:
        fits = len(data) + _TAG_BYTES <= payloads.MAX_BYTES
        require(fits, Refusal.PAYLOAD_TOO_LARGE, payloads.TOO_LARGE)
        payload = payloads.wrap(data, self.key(key_id) if key_id else None, media_type)
        if payload.inline is None or payload.size <= payloads.INLINE_BYTES:
            return payload
        self.blobs.put(payload.inline)
        return msgspec.structs.replace(payload, inline=None)

    def open_bytes(self, payload: Payload) -> bytes:
        data = self.with_tokens(payload)
        if payload.media_type != PERSONAL_JSON:
            return data
        return revealed(data, self.texts_of(tokens_in(data)), self.known)

    def texts_of(self, tokens: Iterable[str]) -> dict[str, str | None]:
        """None for a token whose subject is erased."""
        texts: dict[str, str | None] = dict.fromkeys(tokens)
        for token in texts:
            with suppress_refusal(Refusal.PAYLOAD_ERASED):
                texts[token] = text_of(token, self.key(key_id_of(token)))
        return texts

    def with_tokens(self, payload: Payload) -> bytes:
        """Opened, but with its personal values still hidden. It is what a cache may keep."""
        key = self.key(payload.key_id) if payload.key_id else None
        return payloads.unwrap(self.stored(payload), key)

    def wrap(self, value: Json, key_id: str | None = None) -> Payload:
        return self.wrap_bytes(canonical(value), key_id)

    def open(self, payload: Payload | None) -> Json:
        return None if payload is None else parse(self.open_bytes(payload))

    async def awrap_redacted(
        self, value: Json, key_id: str | None = None, *, by_name: bool = True
    ) -> Payload:
        """For text that nobody chose to keep, such as an error or a model's reply."""
        if len(canonical(value)) <= payloads.INLINE_BYTES:  # it also refuses what nests too deep
            value, kinds = redact(value, by_name=by_name)
        else:
            value, kinds = await asyncio.to_thread(redact, value, by_name=by_name)
        return msgspec.structs.replace(await self.awrap(value, key_id), redactions=kinds)

    async def awrap(self, value: Json, key_id: str | None = None) -> Payload:
        return await self.awrap_bytes(canonical(value), key_id)

    async def awrap_bytes(self, data: bytes, key_id: str | None = None) -> Payload:
        hidden = self.known.hidden(data) if self.known else None
        data, media_type = (hidden, PERSONAL_JSON) if hidden else (data, JSON)
        if key_id is None and len(data) <= payloads.INLINE_BYTES:
            return payloads.wrap(data, None, media_type)
        return await self._awrapped(data, key_id, media_type)

    async def _awrapped(self, data: bytes, key_id: str | None, media_type: str) -> Payload:
        if (
            key_id
            and len(data) + _TAG_BYTES <= payloads.INLINE_BYTES
            and (key := self._kept_key(key_id))
        ):
            return payloads.wrap(data, key, media_type)
        return await self.waiting(self.wrap_bytes, data, key_id, media_type)

    async def aopen_bytes(self, payload: Payload) -> bytes:
        data = await self._awith_tokens(payload)
        if payload.media_type != PERSONAL_JSON:
            return data
        return revealed(data, await self._atexts_of(tokens_in(data)), self.known)

    async def _atexts_of(self, tokens: Iterable[str]) -> dict[str, str | None]:
        return await self.waiting(self.texts_of, tokens)

    async def _awith_tokens(self, payload: Payload) -> bytes:
        if payload.key_id is None and payload.inline is not None:
            return payload.inline
        if (
            payload.key_id
            and payload.inline is not None
            and (key := self._kept_key(payload.key_id))
        ):
            return payloads.unwrap(payload.inline, key)
        return await self.waiting(self.with_tokens, payload)

    async def aopen(self, payload: Payload | None) -> Json:
        return None if payload is None else parse(await self.aopen_bytes(payload))

    async def waiting(self, work: Callable[..., T], *args: Any) -> T:
        """Run blocking work that needs the store, again and again while the store is away."""
        loop = asyncio.get_running_loop()
        return await outlasting(
            self.wait_s, lambda: loop.run_in_executor(self._threads, work, *args)
        )


async def outlasting(wait_s: float, work: Callable[[], Awaitable[T]]) -> T:
    """Try `work` until the blob store is back, or `wait_s` have passed since it first failed."""
    clock, pause_s, give_up_s = asyncio.get_running_loop().time, _FIRST_PAUSE_S, math.inf
    while True:
        try:
            return await work()
        except BlobStoreUnavailable:
            give_up_s = min(give_up_s, clock() + wait_s)
            if clock() >= give_up_s:
                raise
        await asyncio.sleep(min(pause_s, give_up_s - clock()))
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)


def is_unreadable(error: BaseException) -> bool:
    """Whether it failed for want of something that the store may yet give."""
    is_missing = isinstance(error, RefusalError) and error.code == Refusal.PAYLOAD_MISSING
    return is_missing or isinstance(error, BlobStoreUnavailable)
