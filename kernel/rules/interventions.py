"""A human extends a stopped task, takes a task over, or cancels it."""

from remit.kernel.draft import Draft, answers
from remit.kernel.rows import UNSENT, Task, row_key
from remit.kernel.rules import endings, judging
from remit.kernel.rules.access import require_operator
from remit.kernel.task_rows import task_of
from remit.policy import budgets
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.operations import Withdrawn
from remit.schemas.stops import EndTask, ExtendTask, TaskEnded, TaskExtended


@answers(ExtendTask)
def extend(draft: Draft, command: ExtendTask) -> None:
    task = _unfinished(draft, command)
    if task.stopped is None:
        raise RefusalError(Refusal.NOT_STOPPED, f"{task.name} is not stopped")
    cause = task.stopped.cause
    require(
        command.more_seconds if cause == "time" else getattr(command.more, cause, True),
        Refusal.NOTHING_EXTENDED,
        f"it ran out of {cause}; say how many more {'seconds' if cause == 'time' else cause}",
    )
    deadline_ms = task.deadline_ms
    if deadline_ms is not None:  # the clock stood still while a human thought
        left_ms = max(0, deadline_ms - task.stopped.at_ms)
        deadline_ms = draft.now_ms + left_ms + command.more_seconds * 1000
    draft.emit(
        TaskExtended(
            agent=task.agent,
            task=task.name,
            stop=task.stopped.stop,
            by=draft.by.actor,
            budget=budgets.raised(task.budget, task.spent, command.more, command.more_seconds),
            deadline_ms=deadline_ms,
            note=command.note,
        )
    )
    for key in task.parked:
        if (op := draft.op(key)).status == "proposed":
            judging.consider(draft, op)


@answers(EndTask)
def end_task(draft: Draft, command: EndTask) -> None:
    _end(draft, _unfinished(draft, command), command)


def _end(draft: Draft, task: Task, command: EndTask) -> None:
    """Calls that wait for a human are withdrawn. Others not yet sent are denied at their claim."""
    for name in task.open_children:
        _end(draft, task_of(draft.session, task.agent, name), command)
    for key in (*task.held, *task.parked):
        if (op := draft.op(key)).status in UNSENT:
            endings.end(draft, op, Withdrawn(key, draft.by.actor))
    draft.emit(
        TaskEnded(
            agent=task.agent,
            task=task.name,
            stop=task.stopped.stop if task.stopped else None,
            how=command.how,
            by=draft.by.actor,
            note=command.note,
        )
    )


def _unfinished(draft: Draft, command: ExtendTask | EndTask) -> Task:
    require_operator(draft)
    task = draft.session.find(Task, row_key(command.agent, command.task))
    if task is None:
        raise RefusalError(Refusal.UNKNOWN_TASK, f"{command.agent} has no task {command.task}")
    require(not task.is_finished, Refusal.TASK_FINISHED, f"{task.name} has already ended")
    require(
        command.stop is None or (task.stopped and task.stopped.stop == command.stop),
        Refusal.CHANGED_SINCE_SHOWN,
        "that stop has been answered",
    )
    return task
