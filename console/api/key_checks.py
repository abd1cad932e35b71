"""What the service needs to know about keys. With the root secret, it works that out itself."""

from collections.abc import Sequence
from typing import Protocol

from remit.schemas.keys import Key
from remit.streams.client.connection import Client


class KeyChecks(Protocol):
    @property
    def own_key(self) -> Key:
        """It signs the end of a visit to the console."""

    def secret(self, use: str) -> bytes:
        """One of `SERVICE_SECRETS`."""

    async def number_of(self, key: Key) -> int | None:
        """Which of the namespace's root secrets a key comes from, if any."""

    async def admit(self, actor: str, roles: Sequence[str], expires_ms: int, account: str) -> Key:
        """A key for one visit, of a human whom the identity provider has confirmed."""


class WithRootSecret:
    def __init__(self, client: Client) -> None:
        self._governor, self._keyring = client.governor, client.settings.keyring()
        self.own_key = self._keyring.root

    def secret(self, use: str) -> bytes:
        return self._keyring.at(1).secret(use)

    async def number_of(self, key: Key) -> int | None:
        return self._keyring.number_of(key)

    async def admit(self, actor: str, roles: Sequence[str], expires_ms: int, account: str) -> Key:
        return await self._governor.issue(
            actor, roles=roles, expires_ms=expires_ms, account=account
        )
