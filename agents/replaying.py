"""A run that is answered from a session's recorded decisions, and that reaches nothing else."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import Any, Self, cast

from remit.kernel.partition.ports import Bus, HearsAll, wall_clock
from remit.schemas import tasks
from remit.schemas.codec import events_of
from remit.schemas.envelopes import JSON, Decision, Payload, Record
from remit.schemas.errors import Refusal, RefusalError, RemitError
from remit.schemas.hand_offs import HandedBack, HandedOff, HandOff
from remit.schemas.intents import Propose
from remit.schemas.keys import Key
from remit.schemas.model import Event, Intent
from remit.schemas.operations import Proposed, Skipped
from remit.schemas.payloads import wrap
from remit.schemas.sagas import FailTask
from remit.schemas.stops import (
    AskHuman,
    HumanAnswered,
    Parked,
    TaskEnded,
    TaskExtended,
    TaskStopped,
)
from remit.schemas.verdicts import CompletionClaimed, VerdictGiven
from remit.storage.vault import Vault
from remit.streams.client.operation_watch import OperationWatch
from remit.streams.client.run import Run, started
from remit.streams.client.stopped import Waiting
from remit.streams.link.requests import Decided, Link


class NotRecorded(RefusalError):
    """A replayed run went past the end of its record, or away from it."""

    def __init__(self, what: str) -> None:
        super().__init__(Refusal.TASK_FINISHED, what)

    def __str__(self) -> str:
        return f"The record has no {self.detail}. The run ended before it, or the code has changed."


@asynccontextmanager
async def replay(
    decisions: Iterable[Decision], vault: Vault, *, agent: str, task: str | None = None
) -> AsyncIterator[Run]:
    """A task's run, from its session's `decisions`. It calls no model, no tool and no server."""
    if not (recorded := list(decisions)):
        raise RemitError("There is nothing to replay. Check the session's name.")
    session, reader = recorded[0].session, _Reader(vault.blobs)
    link, key = _Recording(recorded, agent, reader), Key(f"agent:{agent}:1", b"")
    async with started(link, reader, key, session, tasks.StartRun(task or session), None) as run:
        run.channel.waits_for_humans = False
        try:
            yield run
        except Waiting:
            raise NotRecorded("answer to a pending call") from None


class _Reader(Vault):
    def remembering(self) -> Self:
        return self  # so it hides nothing, and gives no subject a key

    def wrap_bytes(self, data: bytes, key_id: str | None, media_type: str = JSON) -> Payload:
        return wrap(data)


class _NoBus(HearsAll):
    def __init__(self, namespace: str) -> None:
        self.namespace = namespace

    def listen(self, listener: object) -> None:
        pass

    async def read_control(self, start: int) -> list[Record]:
        return []


class _Recording(Link):
    def __init__(self, decisions: list[Decision], agent: str, vault: Vault) -> None:
        super().__init__(cast(Bus, _NoBus(decisions[0].namespace)), wall_clock)
        self._first, self._vault = decisions[0], vault
        self._by_task: dict[str, list[Any]] = {}
        self._by_key: dict[str, list[Event]] = {}
        self._hand_offs: dict[tuple[str, str], list[Any]] = {}  # by the child's agent and task
        self._claims: dict[str, int] = {}  # the latest that was replayed, for each task
        for event in (event for decision in decisions for event in events_of(decision)):
            if getattr(event, "agent", None) == agent:
                self._by_task.setdefault(getattr(event, "task", ""), []).append(event)
            if isinstance(event, HandedOff | HandedBack):
                self._hand_offs.setdefault((event.agent, event.task), []).append(event)
            if not isinstance(event, Skipped | Parked):
                self._by_key.setdefault(getattr(event, "key", ""), []).append(event)

    async def ask(self, key: Key, session: str, intent: Intent, **_: object) -> Decided:
        decided = Decided(self._first, self._answer(intent), 0)
        for watcher in tuple(self._watchers.get(session.encode(), ())):
            watcher(decided)
        return decided

    def _answer(self, intent: Intent) -> list[Event]:
        match intent:
            case tasks.StartRun(task=task):
                return [self._one(task, tasks.RunStarted, f"run of {task} by this agent")]
            case tasks.Recall(task=task, name=name):
                entry = self._one(task, tasks.Journalled, f"journal entry {name}", name=name)
                return [tasks.Recalled(entry.agent, task, name, entry.value)]
            case Propose():
                return self._operation(intent)
            case tasks.Complete():
                return [self._verdict(intent)]
            case HandOff():
                return [self._handed_back(intent)]
            case FailTask(task=task):
                return [self._one(task, TaskEnded, f"failure of {task}", fate="failed")]
            case AskHuman():
                return [self._note(intent)]
        return []  # artifacts and remarks change nothing that a run sees

    def _operation(self, call: Propose) -> list[Event]:
        was = self._one(call.task, Proposed, f"step {call.name}", name=call.name)
        has_secrets = bool(was.args.redactions)  # which were recorded as ciphertext
        if was.tool != call.tool or not (has_secrets or self._same(was.args, call.args)):
            raise NotRecorded(f"step {call.name} with this tool and these arguments")
        watch = OperationWatch(was.key, was.tool)
        for event in self._by_key[was.key]:
            watch.follow(event)
        if not watch.needs_no_process:
            raise NotRecorded(f"end to step {call.name}")
        return self._by_key[was.key]

    def _handed_back(self, asked: HandOff) -> Event:
        events = self._hand_offs.get((asked.agent, asked.child), [])
        given = events[0].input if events else None
        if not (given and (given.redactions or self._same(given, asked.input))):
            raise NotRecorded(f"hand-off {asked.child} with this agent and input")
        if not events[1:]:
            raise NotRecorded(f"end to the hand-off {asked.child}")
        return cast(Event, events[-1])

    def _verdict(self, claim: tasks.Complete) -> Event:
        """The verdict on the next recorded claim with this summary, or else on the last such."""
        task = claim.task
        same = [
            it.claim
            for it in self._all(task, CompletionClaimed)
            if self._same(it.summary, claim.summary)
        ]
        later = [number for number in same if number > self._claims.get(task, 0)]
        self._claims[task] = number = min(later) if later else max(same, default=0)
        return cast(Event, self._one(task, VerdictGiven, "verdict on this claim", claim=number))

    def _note(self, asked: AskHuman) -> Event:
        stops = self._all(asked.task, TaskStopped, cause="request")
        stop = next((it.stop for it in stops if self._same(it.detail, asked.question)), "")
        extended = self._one(asked.task, TaskExtended, "answer from a human", stop=stop)
        return HumanAnswered(extended.agent, asked.task, extended.note)

    def _same(self, recorded: Payload, given: Payload) -> bool:
        return self._vault.open_bytes(recorded) == self._vault.open_bytes(given)

    def _all(self, task: str, kind: type, **fields: object) -> list[Any]:
        events = (it for it in self._by_task.get(task, ()) if isinstance(it, kind))
        return [it for it in events if all(getattr(it, k) == v for k, v in fields.items())]

    def _one(self, task: str, kind: type, what: str, **fields: object) -> Any:
        if found := self._all(task, kind, **fields):
            return found[0]
        raise NotRecorded(what)
