"""Which key a client signs with."""

import asyncio
import getpass
import re

from remit.schemas.errors import RemitError
from remit.schemas.keys import Key, checked_actor
from remit.streams.client.control_client import ControlClient


def local_human() -> str:
    """Whoever is at this terminal."""
    return "human:" + (re.sub(r"[^A-Za-z0-9._@+-]", "-", getpass.getuser()).lstrip("._@+-") or "me")


class Identity:
    """A client has one key. In development it has the root secret instead, and can be anyone."""

    def __init__(self, governor: ControlClient, key: Key | None, *, dev: bool) -> None:
        self._governor, self._key, self._dev = governor, key, dev
        self._borrowed: dict[str, Key] = {}
        self._lock = asyncio.Lock()

    def narrowed_to(self, key: Key) -> "Identity":
        return Identity(self._governor, key, dev=False)

    async def key(self, kind: str, name: str | None = None) -> Key:
        """With no name, the client's own key, whatever its kind: the decider judges that."""
        actor = checked_actor(f"{kind}:{name}") if name is not None else None
        if self._key and actor in (None, self._key.actor):
            return self._key
        if self._key:
            raise RemitError(f"This client's key is for {self._key.actor}, not for {actor}.")
        if not self._dev:
            raise RemitError(
                f"This client has no key. Make one with `remit key {actor or kind + ':NAME'}`, "
                "and set REMIT_KEY to it."
            )
        if actor is None and kind != "human":
            raise RemitError(f"Say which {kind} is acting, as in {kind}='support'.")
        return await self._borrow(actor or local_human())

    async def _borrow(self, actor: str) -> Key:
        if actor not in self._borrowed:
            async with self._lock:
                if actor not in self._borrowed:
                    self._borrowed[actor] = await self._governor.borrow(actor)
        return self._borrowed[actor]
