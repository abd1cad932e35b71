"""The world around a candidate: the recording, and the humans who approve and answer."""

import asyncio
import itertools
from collections.abc import Iterable

from remit.apps.app import App
from remit.insight.evals.given import QUESTIONS
from remit.insight.evals.stand_ins import Recording
from remit.schemas.envelopes import Decision
from remit.schemas.errors import RefusalError
from remit.schemas.hand_offs import HandedOff
from remit.schemas.operations import Held, Proposed
from remit.schemas.stops import TaskEnded, TaskStopped
from remit.schemas.tasks import TaskCompleted
from remit.streams.client.connection import Client
from remit.streams.link.requests import Decided

SESSION = "eval"


class Bench:
    """It follows the session, matches each call to the recording, and stands in for humans."""

    def __init__(
        self, client: Client, app: App, recording: Recording, notes: Iterable[str]
    ) -> None:
        self.client, self._tools, self._recording = client, app.tools, recording
        self._asked, self._notes = asyncio.Queue[Held | TaskStopped](), iter(notes)
        self._handed_off: list[str] = []
        self.own_stop: TaskStopped | None = None  # the latest that the candidate itself meets
        self.decisions: list[Decision] = []
        self.endings: dict[str, str] = {}  # by task; empty for one that was completed
        self.faults: list[str] = []

    def hear(self, decided: Decided) -> None:
        self.decisions.append(decided.decision)
        for event in decided.events:
            match event:
                case Proposed():
                    arguments = self.client.vault.open(event.args)
                    self._recording.match(event.key, self._tools[event.tool], arguments)
                case Held():
                    self._asked.put_nowait(event)
                case HandedOff():
                    self._handed_off.append(f"{event.task}/")
                case TaskCompleted():
                    self.endings[event.task] = ""
                case TaskStopped() if f"{event.task}/".startswith(tuple(self._handed_off)):
                    self._asked.put_nowait(event)
                case TaskStopped():
                    self.own_stop = event
                    self.endings[event.task] = f"it stopped for a human: {event.reason}"
                case TaskEnded():
                    self.endings[event.task] = "it gave up"

    async def serve(self) -> None:
        """Answer holds, and the stops of tasks that were handed off, until one has no answer."""
        for number in itertools.count(1):
            if isinstance(asked := await self._asked.get(), Held):
                await self._answer(asked, number)
            elif not await self.extend(asked):
                self.faults.append(f"{asked.task} stopped for a human: {asked.reason}")
                return

    async def extend(self, stop: TaskStopped) -> bool:
        """With the next recorded note. Return whether there was one, and a note is enough."""
        if stop.cause not in QUESTIONS or (note := next(self._notes, None)) is None:
            return False
        await self.client.human("operator").extend(SESSION, stop.task, agent=stop.agent, note=note)
        return True

    async def _answer(self, held: Held, number: int) -> None:
        """Each answer comes from a new human, since a rule may want several."""
        human = self.client.human(f"approver-{number}")
        recorded = self._recording.answers.get(held.key)
        try:
            if recorded and recorded.rejected is not None:
                await human.reject(SESSION, held.key, recorded.rejected)
            else:
                await human.approve(SESSION, held.key, held.binding, role=held.roles[0])
        except RefusalError as why:
            self.faults.append(f"a call was held, and could not be answered: {why}")
            await human.withdraw(SESSION, held.key)
