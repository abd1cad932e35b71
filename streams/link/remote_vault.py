"""The vault of a client that has no blob store. A session's owner wraps and opens for it."""

from collections.abc import Iterable
from functools import partial
from typing import Any, NoReturn, cast

from msgspec.structs import replace

from remit.schemas import payloads
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RemitError, require
from remit.schemas.keys import Key
from remit.storage.blobs import Blobs
from remit.storage.vault import Vault, outlasting
from remit.streams.direct.errands import Job, Open, Reveal, Wrap
from remit.streams.link.errands import Errands

_NO_STORE = "This takes the blob store itself, and this client has none. Set REMIT_BLOBS."


class _NoStore:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(name) if name.startswith("_") else RemitError(_NO_STORE)


class RemoteVault(Vault):
    """It serves only `within` a session, and only by its `a…` methods."""

    def __init__(self, errands: Errands, wait_s: float, place: tuple[Key, str] | None = None):
        super().__init__(cast(Blobs, _NoStore()), wait_s)
        self.errands, self._place = errands, place

    async def _awrapped(self, data: bytes, key_id: str | None, media_type: str) -> Payload:
        require(len(data) <= payloads.MAX_BYTES, Refusal.PAYLOAD_TOO_LARGE, payloads.TOO_LARGE)
        wrapped: Payload = await self.ask(Wrap(data, key_id), Payload)
        return replace(wrapped, media_type=media_type)

    async def _atexts_of(self, tokens: Iterable[str]) -> dict[str, str | None]:
        return dict(await self.ask(Reveal(sorted(tokens)), dict[str, str | None]))

    async def _awith_tokens(self, payload: Payload) -> bytes:
        if payload.key_id is None and payload.inline is not None:
            return payload.inline
        return cast(bytes, await self.ask(Open(payload), bytes))

    async def ask(self, job: Job, answer: Any) -> Any:
        if self._place is None:
            raise RemitError(_NO_STORE)
        return await outlasting(self.wait_s, partial(self.errands.ask, *self._place, job, answer))


def within(vault: Vault, key: Key, session: str) -> Vault:
    """The vault with which this key works in this session."""
    if isinstance(vault, RemoteVault):
        placed = RemoteVault(vault.errands, vault.wait_s, (key, session))
        placed.known = vault.known
        return placed
    return vault
