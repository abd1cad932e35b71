"""Starting, journalling and completing a task."""

import re

from remit.kernel.draft import Draft, answers
from remit.kernel.rows import Entry, Task, row_key
from remit.kernel.rules.access import require_agent, require_unfinished, running_task
from remit.schemas import tasks as m
from remit.schemas.errors import Refusal, require
from remit.schemas.keys import ACTOR


@answers(m.StartRun)
def start_run(draft: Draft, command: m.StartRun) -> None:
    require_agent(draft)
    agent, human = draft.by.name, draft.command.on_behalf_of
    require(
        human is None or (human.startswith("human:") and re.fullmatch(ACTOR, human)),
        Refusal.MALFORMED_COMMAND,
        "on_behalf_of is human:NAME",
    )
    if not draft.session.head.owner:
        draft.emit(m.SessionOpened(agent, command.key_id))
    run = 1
    if task := draft.session.find(Task, row_key(agent, command.task)):
        # A later run cannot shed the human whose approval would not count.
        run, human = task.run + 1, task.on_behalf_of or human
    draft.emit(m.RunStarted(agent, command.task, run, human, draft.session.head.key_id))


@answers(m.Recall)
def recall(draft: Draft, command: m.Recall) -> None:
    task = running_task(draft, command.task, command.run)
    if not _recalled(draft, task, command.name):
        require_unfinished(task)


@answers(m.Journal)
def journal(draft: Draft, command: m.Journal) -> None:
    task = running_task(draft, command.task, command.run)
    if not _recalled(draft, task, command.name):
        require_unfinished(task)
        draft.emit(m.Journalled(task.agent, task.name, command.name, command.value))


def _recalled(draft: Draft, task: Task, name: str) -> bool:
    if entry := draft.session.find(Entry, row_key(task.key, name)):
        draft.emit(m.Recalled(task.agent, task.name, name, entry.value))
    return entry is not None


@answers(m.Complete)
def complete(draft: Draft, command: m.Complete) -> None:
    task = running_task(draft, command.task, command.run)
    require(not task.open, Refusal.OPERATIONS_OPEN, f"{task.open} still pending or in flight")
    if task.summary is None:
        draft.emit(m.TaskCompleted(task.agent, task.name, task.run, command.summary))
