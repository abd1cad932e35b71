"""Forgetting a person: close their sessions, wait, destroy the key, and leave a receipt.

Each step is safe to repeat, so an erasure that was interrupted is finished by running it again.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from remit.insight.audit.export_folder import COPIES, Copy
from remit.insight.audit.mentions import Mentions, Remain, remains
from remit.insight.audit.sources import Cluster
from remit.insight.audit.unfinished import Open, Unfinished
from remit.schemas.assignments import Assigned, AssignmentDue, Unassign, Unassigned
from remit.schemas.codec import decode, events_of
from remit.schemas.control import NOTIFY
from remit.schemas.envelopes import Decision, Record
from remit.schemas.erasure import ERASURE, Erase
from remit.schemas.errors import Refusal, RefusalError, RemitError, suppress_refusal
from remit.schemas.intents import Withdraw
from remit.schemas.keys import Key
from remit.schemas.model import Event, Intent
from remit.schemas.stops import EndTask, TaskEnded
from remit.schemas.tasks import RunStarted, TaskCompleted
from remit.schemas.vault import key_name
from remit.storage.blobs import Blobs
from remit.storage.subjects import Subject
from remit.storage.vault import Vault
from remit.streams.checks.blob_store import key_opened
from remit.streams.client.connection import Client
from remit.streams.settings import Settings

News = Callable[[], Iterable[Record]]  # the decisions since the last call


class StillOpen(RemitError):
    def __init__(self, operations: list[Open]) -> None:
        super().__init__(
            "Nothing is destroyed yet. No new work about the subject is taken, but these "
            "operations are open:\n"
            + "".join(f"  {op}\n" for op in operations[:20])
            + "Settle them (see: remit inbox) or pass --withdraw, then run this again."
        )


@dataclass(frozen=True, slots=True)
class Receipt:
    """`session` holds the same in the log. `copies` are exports that still hold the key.

    `sessions` were the subject's own. In `mentions`, only their personal fields are erased.
    """

    session: str
    by: str
    at_ms: int
    sessions: list[str]
    copies: list[str]
    mentions: list[str]
    remains: list[Remain]


class _Holdings:
    """The sessions under one key, and what is open in them."""

    def __init__(self, key_id: str, news: News, vault: Vault) -> None:
        self.mentions = Mentions(key_id, vault)
        self._key_id, self._news, self._unfinished = key_id, news, Unfinished()
        self._sequences: dict[str, int] = {}  # a tail comes again once it is rolled forward
        self.sessions: set[str] = set()
        self.assignments: set[tuple[str, Unassign]] = set()
        self.tasks: set[tuple[str, EndTask]] = set()

    def refresh(self) -> list[Open]:
        needle = self._key_id.encode()
        for record in self._news():
            self.mentions.see(record)
            if needle in record.value or record.key.decode(errors="replace") in self.sessions:
                decision = decode(record.value, Decision)
                if decision.sequence <= self._sequences.get(decision.session, 0):
                    continue
                self._sequences[decision.session], events = decision.sequence, events_of(decision)
                if self._key_id in map(key_opened, events):
                    self.sessions.add(decision.session)
                if decision.session in self.sessions:
                    self._unfinished.follow(decision.session, events)
                    for event in events:
                        self._follow_duties(decision.session, event)
                        self._follow_tasks(decision.session, event)
        return [op for op in (self.mentions.open | self._unfinished).values() if op.tool != NOTIFY]

    def _follow_duties(self, session: str, event: Event) -> None:
        match event:
            case Assigned(agent=agent, name=name):
                self.assignments.add((session, Unassign(agent, name)))
            case (
                Unassigned(agent=agent, name=name)
                | AssignmentDue(agent=agent, name=name, due_ms=None)
            ):
                self.assignments.discard((session, Unassign(agent, name)))

    def _follow_tasks(self, session: str, event: Event) -> None:
        match event:
            case (
                RunStarted(agent=agent, task=task)
                | AssignmentDue(agent=agent, task=task, skipped=None)
            ):
                self.tasks.add((session, EndTask(agent, task, "cancelled")))
            case TaskCompleted(agent=agent, task=task) | TaskEnded(agent=agent, task=task):
                self.tasks.discard((session, EndTask(agent, task, "cancelled")))


def news_of(settings: Settings) -> News:
    read: dict[int, int] = {}

    def news() -> Iterator[Record]:
        cluster = Cluster(settings)
        for number in range(cluster.partitions):
            yield from cluster.records("events", number, read.get(number, 0))
        read.update(cluster.ends)

    return news


async def erase(
    client: Client,
    by: Key,
    name: str,
    news: News,
    *,
    wait_s: float = 60,
    withdraw: bool = False,
    whole_log: News = tuple,
) -> Receipt:
    """`whole_log` is searched for what remains."""
    blobs = client.vault.blobs
    subject = Subject(blobs, client.link.bus.namespace, name)
    if (key_id := subject.key_id()) is None:
        raise RemitError(
            "No key is kept for that subject: it is erased already, or no session or personal "
            "field was ever under it. Check its spelling and case."
        )
    await client.link.ask(by, ERASURE + key_id, Erase(key_id))  # the decider judges who asks
    subject.close(key_id)
    holdings = _Holdings(key_id, news, client.vault)
    await _drain(client, by, Erase(key_id), holdings, wait_s, withdraw)

    subject.destroy(key_id)
    await asyncio.sleep(client.vault.keeps_keys_s)  # until no process has it in its cache
    # Nothing can run here again, so a schedule or a stopped task would only call humans for ever.
    for duties in (holdings.assignments, holdings.tasks):
        await asyncio.to_thread(holdings.refresh)  # more may have begun at the last moment
        await asyncio.gather(*(_end(client, by, *duty) for duty in duties))
    sessions, done = sorted(holdings.sessions), Erase(key_id, destroyed=True)
    await asyncio.gather(*(client.link.ask(by, session, done) for session in sessions))
    last = await client.link.ask(by, ERASURE + key_id, done)
    subject.forget()
    at_ms = last.decision.now_ms
    mentions, copies = (
        sorted(holdings.mentions.sessions - holdings.sessions),
        _copies(blobs, key_id),
    )
    values = holdings.mentions.values
    left = await asyncio.to_thread(lambda: remains(name, values, whole_log(), client.vault))
    return Receipt(ERASURE + key_id, by.actor, at_ms, sessions, copies, mentions, left)


async def _drain(
    client: Client, by: Key, close: Erase, holdings: _Holdings, wait_s: float, withdraw: bool
) -> None:
    closed, tried, give_up_s = set[str](), set[Open](), time.monotonic() + wait_s
    while True:
        still_open = await asyncio.to_thread(holdings.refresh)
        if new := holdings.sessions - closed:
            await asyncio.gather(*(client.link.ask(by, session, close) for session in new))
            closed |= new
        elif withdraw and (untried := set(still_open) - tried):
            for op in untried:
                with suppress(RefusalError):  # one that has been sent must be waited for
                    await client.link.ask(by, op.session, Withdraw(op.key))
            tried |= untried
        elif not still_open:
            return
        elif time.monotonic() >= give_up_s:
            raise StillOpen(still_open)
        else:
            await asyncio.sleep(0.5)


async def _end(client: Client, by: Key, session: str, intent: Intent) -> None:
    with suppress_refusal(
        Refusal.UNKNOWN_ASSIGNMENT, Refusal.TASK_FINISHED, Refusal.SESSION_CLOSED
    ):
        await client.link.ask(by, session, intent)


def _copies(blobs: Blobs, key_id: str) -> list[str]:
    kept = (msgspec.json.decode(blobs.read(name) or b"", type=Copy) for name in blobs.names(COPIES))
    return [copy.folder for copy in kept if key_name(key_id) in copy.keys]
