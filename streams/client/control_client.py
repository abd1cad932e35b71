"""Changing the rules in force: apps, keys and halts."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from remit.policy.control.grants import EVERY_ROLE, WORKER_ROLE, next_key_id
from remit.policy.control.http_key import HTTP, http_roles
from remit.schemas.control import Granted
from remit.schemas.errors import Refusal, RefusalError, RemitError
from remit.schemas.formats import FORMAT, Switched
from remit.schemas.keys import ROOT, Key, Keyring, actor_of, checked_actor
from remit.schemas.model import Change
from remit.schemas.partitions import PARTITION, Sync, Synced
from remit.schemas.sending import signed_change
from remit.streams.link.requests import Link
from remit.streams.link.rules import caught_up

if TYPE_CHECKING:
    from remit.policy.control.state import Control

_TRIES = 20


class ControlClient:
    """With no keyring it cannot check signatures, so only the deciders' word on a change counts."""

    def __init__(self, link: Link, keyring: Keyring | None) -> None:
        self._link, self._bus, self.keyring = link, link.bus, keyring
        self._control: Control | None = None
        self._reading, self._writing = asyncio.Lock(), asyncio.Lock()

    async def control(self) -> "Control":
        async with self._reading:
            self._control = await caught_up(self._control, self._bus, self.keyring)
            return self._control

    async def in_force(self) -> Keyring:
        """Of this client's root secrets, the one that now makes keys."""
        return self._root().at((await self.control()).secret.number)

    async def change(self, change: Change, by: Key, *, wait: bool = True) -> "Control":
        """With `wait`, return only when every partition has acknowledged the change."""
        if not isinstance(change, Switched):
            await self._switch_if_new()
        return await self._publish(lambda _: change, by, wait=wait)

    async def grant_new(self, terms: Granted, by: Key) -> tuple[str, "Control"]:
        """Grant these terms to the actor's next key, whatever number they name. Return its id.

        The id is chosen at each try. Whoever took it meanwhile has its token, and would gain these.
        """
        tried = terms

        def numbered(before: "Control") -> Granted:
            nonlocal tried
            tried = replace(terms, key_id=next_key_id(actor_of(terms.key_id), before.grants))
            return tried

        await self._switch_if_new()
        after = await self._publish(numbered, by, wait=False)
        return tried.key_id, after

    async def _publish(
        self, change_after: Callable[["Control"], Change], by: Key, *, wait: bool
    ) -> "Control":
        async with self._writing:
            for _ in range(_TRIES):
                before, now_ms = await self.control(), self._link.clock()
                change = change_after(before)
                after = before.changed(change, before.grant(by.id, now_ms))  # or it is refused
                if after.applied and after.applied.promises and after.policies != before.policies:
                    await asyncio.to_thread(_require_promises_kept, before, after)
                if self.keyring and by.actor == ROOT:
                    by = self.keyring.at(before.secret.number).root
                record = signed_change(change, before.offset, by, self._bus.namespace, now_ms)
                offset = await self._bus.publish_control(record)
                void = (await self.control()).voids.get(offset)
                if wait:
                    void = await self.sync(offset, by)
                if void is None:
                    return self._control or before
                if void.code != Refusal.STALE_CONTROL:
                    break
            assert void
            raise void

    async def _switch_if_new(self) -> None:
        """A namespace's first change needs the root secret, and no older decider has served it."""
        may_be_first = self._control is None or self._control.changed_at < 0
        if self.keyring and may_be_first and (await self.control()).changed_at < 0:
            await self.change(Switched(FORMAT), self.keyring.root, wait=False)

    async def sync(self, offset: int, by: Key) -> RefusalError | None:
        """Wait for every partition to read a control record. Return why it is void, if it is."""
        key = by
        if self.keyring:
            key = self.keyring.at((self._control or await self.control()).secret.number).root
        sessions = (f"{PARTITION}{number}" for number in range(self._bus.partitions))
        answers = await asyncio.gather(*(self._link.ask(key, s, Sync(offset)) for s in sessions))
        synced = answers[0].get(Synced)
        return RefusalError(synced.refusal, synced.detail or "") if synced.refusal else None

    async def issue(
        self,
        actor: str,
        *,
        roles: Sequence[str] = (),
        tools: Sequence[str] = ("*",),
        sessions: Sequence[str] = (),
        org: str = "",
        expires_ms: int | None = None,
        account: str = "",
        acts_for: Sequence[str] = (),
        signs_in: Sequence[str] = (),
    ) -> Key:
        """Make the actor a new key. A decider that meets it catches up, so there is no wait."""
        keyring = self._root()
        if any(
            isinstance(each, str) and len(each) > 1 for each in (roles, tools, sessions, acts_for)
        ):
            # A bare string would be read as one pattern per character, and * grants everything.
            raise RemitError('Give roles, tools, sessions and acts_for as lists, as in ["eu-*"].')
        if checked_actor(actor).startswith("system:"):
            roles = http_roles(signs_in) if actor == HTTP else (WORKER_ROLE,)
        terms = Granted(
            key_id=f"{actor}:1",
            roles=tuple(roles),
            tools=tuple(tools),
            sessions=tuple(sessions),
            org=org,
            expires_ms=expires_ms,
            account=account,
            acts_for=tuple(name.removeprefix("human:") for name in acts_for),
        )
        key_id, after = await self.grant_new(terms, keyring.root)
        return keyring.at(after.secret.number).key(key_id)

    async def borrow(self, actor: str) -> Key:
        """For whoever holds the root secret: the actor's newest key, or a first that can do all."""
        keyring, control = self._root(), await self.control()
        own = [grant for grant in control.grants.values() if grant.actor == actor]
        if not own:
            is_human = actor.startswith("human:")
            return await self.issue(actor, roles=[EVERY_ROLE] * is_human, sessions=["*"])
        live = [grant for grant in control.live_grants(self._link.clock()) if grant in own]
        return keyring.at(control.secret.number).key((live or own)[-1].key_id)

    def _root(self) -> Keyring:
        if self.keyring is None:
            raise RemitError("Making a key takes REMIT_ROOT_SECRET. Do it where a decider runs.")
        return self.keyring


def _require_promises_kept(before: "Control", after: "Control") -> None:
    from remit.apps.prove.report import require_promises_kept  # only if an app makes promises

    require_promises_kept(before, after)
