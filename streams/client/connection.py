"""The async client."""

import copy
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import datetime
from typing import TYPE_CHECKING, Any

from remit.kernel.partition.ports import Bus, Clock, wall_clock
from remit.schemas.budgets import Budget
from remit.schemas.keys import Key, checked_actor
from remit.schemas.model import checked_name
from remit.schemas.tasks import StartRun
from remit.storage.vault import Vault
from remit.streams.client.control_client import ControlClient
from remit.streams.client.identity import Identity
from remit.streams.client.run import Run, started
from remit.streams.client.subjects import subject_key_id
from remit.streams.client.supervisor import Supervisor
from remit.streams.link.origin import Origin
from remit.streams.link.remote_vault import RemoteVault
from remit.streams.link.requests import Link
from remit.streams.link.routed_bus import open_bus, require_kafka
from remit.streams.settings import Settings

if TYPE_CHECKING:
    from remit.apps.app import App
    from remit.streams.subscriptions.subscription import E, Subscription


class Client:
    """One connection, for any number of tasks at once."""

    def __init__(
        self, bus: Bus, settings: Settings, vault: Vault, clock: Clock = wall_clock
    ) -> None:
        self.settings, self.vault = settings, vault
        self.link = Link(bus, clock, blobs_wait_s=vault.wait_s)
        self.governor = ControlClient(
            self.link, settings.keyring() if settings.root_secret else None
        )
        self.identity = Identity(self.governor, settings.own_key(), dev=settings.dev)

    def using(self, key: Key | str) -> "Client":
        """The same connection, signing with another key and with no other."""
        other = copy.copy(self)
        other.identity = self.identity.narrowed_to(Key.parse(key) if isinstance(key, str) else key)
        return other

    @asynccontextmanager
    async def task(
        self,
        name: str,
        *,
        agent: str | None = None,
        session: str | None = None,
        on_behalf_of: str | None = None,
        subject: str | None = None,
        budget: Budget | None = None,
        labels: Mapping[str, str] | None = None,
        origin: Origin | None = None,
    ) -> AsyncIterator[Run]:
        """Start a run of the task, which fences any earlier one. Leaving does not end the task.

        `on_behalf_of` names the human for whom the agent acts, who then cannot approve its calls.
        It is verified only if the key's grant lists it, or that human has delegated to the task.
        `subject` names the person whose data the session holds, so that it can be erased.
        `budget` tightens the app's caps, on the first run. `labels`, such as the model, are public.
        `origin` says what led to this run, and when.
        """
        key, session = await self.identity.key("agent", agent), session or name
        human = on_behalf_of and checked_actor("human:" + on_behalf_of.removeprefix("human:"))
        key_id = await self.subject_key(subject, key, session)
        start = StartRun(checked_name(name, "task"), key_id, budget, dict(labels or {}))
        async with started(
            self.link, self.vault, key, session, start, human or None, origin
        ) as run:
            yield run

    async def subject_key(self, subject: str | None, by: Key, session: str) -> str | None:
        """The id of the key that a subject's sessions are opened with."""
        if subject is None:
            return None
        return await subject_key_id(self.link, self.vault, subject, by, session)

    def subscribe(
        self,
        *,
        group: str | None = None,
        types: "Sequence[type[E]] | None" = None,
        since: str | datetime = "start",
        session: str | None = None,
        app: "App | None" = None,
    ) -> "Subscription[E]":
        """Committed events, in each session's order. `app` adds its own events to Remit's.

        `since` is "start", "now", a time or a cursor. A `group` keeps its place in Kafka, and
        needs `since` only the first time.
        """
        require_kafka(self.link.bus, "A subscription")
        from remit.streams.subscriptions.subscription import Subscription

        return Subscription(
            self.link.bus,
            self.settings,
            self.vault,
            group=group,
            types=types,
            since=since,
            session=session,
            app=app,
        )

    def human(self, name: str | None = None) -> Supervisor:
        """Act as the human whose key this client has. In development, as any human."""
        return Supervisor(self.link, self.vault, self.governor, self.identity, name)


@asynccontextmanager
async def connect(settings: Settings | None = None, /, **given: Any) -> AsyncIterator[Client]:
    """Keywords are settings, such as `address=` or `key=`, and take the place of REMIT_* ones."""
    settings = settings or Settings.load(**given)
    root = settings.keyring().root if settings.root_secret else None
    async with open_bus(settings, [key for key in (root, settings.own_key()) if key]) as bus:
        settings = settings.model_copy(update={"namespace": bus.namespace})
        if bus.errands and not settings.blobs:  # a folder here would not be the deciders' store
            yield Client(bus, settings, RemoteVault(bus.errands, settings.blobs_wait_s))
        else:
            yield Client(bus, settings, settings.vault())
