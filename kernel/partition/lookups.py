"""What a turn may have to look up outside its partition: newer rules, a key or a blob."""

from asyncio import Future
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from remit.policy.control.state import Control
from remit.schemas.envelopes import Payload
from remit.schemas.payloads import ErasureKey
from remit.storage.vault import Vault


class NotYet(Exception):
    """The answer is being fetched. Ask again when `fetching` is done."""

    def __init__(self, fetching: Future[Any]) -> None:
        self.fetching = fetching


class Lookups(Protocol):
    """None of these waits: each raises `NotYet` instead.

    `asked_ms` is when the command that needs the answer arrived. Its sender may just have made
    the key or the blob, so "there is none" must be newer than that.
    """

    def control(self, asked_ms: int) -> Control:
        """The rules, read to the end of their topic."""

    def key(self, key_id: str, asked_ms: int, *, afresh: bool) -> ErasureKey:
        """Unless `afresh`, a key that was read a moment ago will do."""

    def blob(self, payload: Payload, asked_ms: int) -> bytes: ...


class AtOnce(NamedTuple):
    """Lookups that take no time, for a log that is in memory."""

    vault: Vault
    rules: Callable[[], Control]

    def control(self, asked_ms: int) -> Control:
        return self.rules()

    def key(self, key_id: str, asked_ms: int, *, afresh: bool) -> ErasureKey:
        return self.vault.key(key_id)

    def blob(self, payload: Payload, asked_ms: int) -> bytes:
        return self.vault.stored(payload)
