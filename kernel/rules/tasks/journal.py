"""A task's journal. An entry that costs something is reserved before, and settled after."""

from msgspec.structs import replace

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.shared.access import running_task
from remit.kernel.rules.tasks import guardrails, stops
from remit.kernel.state.rows import Entry, Task, row_key
from remit.kernel.state.task_rows import Earmark
from remit.schemas import tasks as m
from remit.schemas.budgets import Spend


@answers(m.Recall)
def recall(draft: Draft, command: m.Recall) -> None:
    task = running_task(draft, command.task, command.run)
    if _recalled(draft, task, command.name):
        return
    wanted = replace(command.reserve, steps=1) if command.reserve else Spend()
    if guardrails.admit(draft, task, wanted, step=command.name) and command.reserve:
        draft.emit(m.Earmarked(task.agent, task.name, command.name, wanted))


@answers(m.Journal)
def journal(draft: Draft, command: m.Journal) -> None:
    task = running_task(draft, command.task, command.run)
    if _recalled(draft, task, command.name):
        return
    earmark = draft.session.find(Earmark, row_key(task.key, command.name))
    if earmark is None or task.is_finished:  # what was paid for is kept, even if stopped since
        stops.require_going(draft, task)
    reserved = earmark.amount if earmark else None
    used = replace(command.used, steps=1) if command.used else reserved
    draft.emit(
        m.Journalled(
            task.agent,
            task.name,
            command.name,
            command.value,
            reserved,
            used,
            command.labels,
            command.untrusted,
        )
    )
    if command.snapshot:
        draft.emit(
            m.Checkpointed(task.agent, task.name, command.name, task.committed, command.snapshot)
        )


def _recalled(draft: Draft, task: Task, name: str) -> bool:
    if entry := draft.session.find(Entry, row_key(task.key, name)):
        draft.emit(m.Recalled(task.agent, task.name, name, entry.value))
    return entry is not None
