"""A saga that is failed or cancelled in mid-flight, and the checks on how it was undone."""

import asyncio

from remit.kernel.folds.sagas import Saga
from remit.kernel.state.rows import Task, row_key
from remit.schemas import operations as e
from remit.schemas.sagas import DeclareSaga, FailTask, SagaEnded
from remit.schemas.stops import EndTask
from tests.simulation.actors import TASK, Caller
from tests.simulation.app import KINDS
from tests.simulation.topics import AGENT, LEAD, VAULT

SESSION = "saga"
_ENDINGS = (e.Executed, e.Failed, e.Denied, e.Rejected, e.Expired, e.Withdrawn)


class Quitter(Caller):
    async def run(self):
        dice, topics = self._dice, self._topics
        topics.diary.users[SESSION] = ""
        for number in range(4):
            kind = dice.choice([it for it in KINDS if it != "lookup"])  # releases change that one
            args = {topics.release.field_for(kind): f"B{number}", "cents": 5}
            await self._call(f"step-{number}", topics.release.tool_for(kind), args)
        while (task := self._task()) and not task.ended:
            if not task.is_saga:
                self._send(AGENT, SESSION, DeclareSaga(TASK, task.run))
            elif dice.random() < 0.3 and not task.stopped:
                self._send(AGENT, SESSION, FailTask(TASK, task.run, VAULT.wrap("no", None)))
            else:
                self._send(LEAD, SESSION, EndTask("support", TASK, "cancelled"))
            await asyncio.sleep(dice.up_to(1))

    def _task(self):
        return self._store.get(SESSION, Task.kind, row_key("support", TASK))


def unfinished(rows):
    return [row for row in rows if isinstance(row, Saga) and row.due_ms]


def check(history, topics, receiver):
    ops = {
        key: op
        for (session, key), op in topics.ops.items()
        if session == SESSION and op.is_the_agents
    }
    made = [it.key for it in receiver.effects if it.key in ops]
    undone = {it.undoes for it in receiver.effects}
    ends = [event for _, event in history if isinstance(event, SagaEnded)]
    assert ends or not ops, "a saga never ended"
    if ends and not ends[-1].stuck_at:
        assert undone.issuperset(made), f"a saga left a write standing: {set(made) - undone}"
    latest_first(history)


def latest_first(history):
    """When a saga begins an undo, no write is open, and each later write is undone."""
    open_keys, standing, undoes = set(), [], {}
    for decision, event in (it for it in history if it[0].session == SESSION):
        match event:
            case e.UndoRequested() if decision.events[0].type == "remit.SagaAdvanced":
                assert not open_keys, f"a saga undid a write while another was open: {event}"
                assert standing[-1] == event.key, f"a saga undid out of order: {event}"
            case e.Proposed(undoes=None) if event.run:
                open_keys.add(event.key)
            case e.Proposed():
                undoes[event.key] = event.undoes
            case e.Executed() if event.key in open_keys:
                standing.append(event.key)
            case e.Executed() if undoes.get(event.key):
                standing.remove(undoes[event.key])
        if isinstance(event, _ENDINGS):
            open_keys.discard(event.key)
