"""What a run and its helpers share: who is asking, about which task, and over which link."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Self

from remit.schemas.envelopes import Payload
from remit.schemas.keys import Key, name_of
from remit.schemas.model import Intent
from remit.schemas.tasks import RunStarted
from remit.storage.vault import Vault
from remit.streams.client.operation_watch import OperationWatch
from remit.streams.client.repeats import is_news
from remit.streams.client.stopped import as_stopped
from remit.streams.link.origin import Origin
from remit.streams.link.requests import Decided, Link


@dataclass(eq=False, repr=False)
class Channel:
    """One run's line to the decider. Remit's own adapters use it; it is not a public name."""

    link: Link
    vault: Vault
    key: Key
    session: str
    began: RunStarted
    waits_for_humans: bool = True  # a handler does not: it ends, and is run again later
    correlation: str | None = None  # goes with each command of the run
    parent: "Channel | None" = None
    # The keys of unfinished operations, oldest first. The top task keeps its children's too.
    unfinished: dict[str, None] = field(default_factory=dict, init=False)
    news: int = field(default=0, init=False)  # how many decisions have changed its session
    _watches: dict[str, list[OperationWatch]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        self.agent, self.task, self.run = name_of(self.key.actor), self.began.task, self.began.run
        if self.vault.known is None:  # a child task shares its parent's
            self.vault = self.vault.remembering()

    @property
    def top(self) -> "Channel":
        return self.parent.top if self.parent else self

    async def ask(
        self, intent: Intent, trace: str | None = None, origin: Origin | None = None
    ) -> Decided:
        human = self.began.on_behalf_of
        with as_stopped():
            return await self.link.ask(
                self.key,
                self.session,
                intent,
                on_behalf_of=human,
                correlation=trace or self.correlation,
                origin=origin,
            )

    async def wrap(self, value: object) -> Payload:
        return await self.vault.awrap(value, self.began.key_id)

    async def wrap_redacted(self, value: object) -> Payload:
        """Fields are not redacted by name: a model's reply may hold a call yet to be made."""
        return await self.vault.awrap_redacted(value, self.began.key_id, by_name=False)

    @contextmanager
    def listening(self) -> Iterator[Self]:
        with self.link.watch(self.session, self._hear):
            yield self

    @contextmanager
    def updating(self, watch: OperationWatch) -> Iterator[None]:
        """Pass the operation's events to its watch. The channel must be listening."""
        watches = self._watches.setdefault(watch.key, [])
        watches.append(watch)
        try:
            yield
        finally:
            watches.remove(watch)
            if not watches:
                del self._watches[watch.key]

    def _hear(self, decided: Decided) -> None:
        self.news += is_news(decided)
        for event in decided.events:
            for watch in self._watches.get(getattr(event, "key", ""), ()):
                watch.follow(event)
