"""The world around a candidate: the recording, and the humans who approve."""

import asyncio
import itertools

from remit.apps.app import App
from remit.insight.evals.stand_ins import Recording
from remit.schemas.envelopes import Decision
from remit.schemas.errors import RefusalError
from remit.schemas.operations import Held, Proposed
from remit.schemas.stops import TaskEnded, TaskStopped
from remit.schemas.tasks import TaskCompleted
from remit.streams.client.connection import Client
from remit.streams.link.requests import Decided

SESSION = "eval"


class Bench:
    """It follows the session, matches each call to the recording, and stands in for approvers."""

    def __init__(self, client: Client, app: App, recording: Recording) -> None:
        self.client, self._tools, self._recording = client, app.tools, recording
        self._held = asyncio.Queue[Held]()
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
                    self._held.put_nowait(event)
                case TaskCompleted():
                    self.endings[event.task] = ""
                case TaskStopped():
                    self.endings[event.task] = f"it stopped for a human: {event.reason}"
                case TaskEnded():
                    self.endings[event.task] = "it gave up"

    async def answer_holds(self) -> None:
        """Each answer comes from a new human, since a rule may want several."""
        for number in itertools.count(1):
            held, human = await self._held.get(), self.client.human(f"approver-{number}")
            recorded = self._recording.answers.get(held.key)
            try:
                if recorded and recorded.rejected is not None:
                    await human.reject(SESSION, held.key, recorded.rejected)
                else:
                    await human.approve(SESSION, held.key, held.binding, role=held.roles[0])
            except RefusalError as why:
                self.faults.append(f"a call was held, and could not be answered: {why}")
                await human.withdraw(SESSION, held.key)
