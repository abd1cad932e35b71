"""Stopping a task for a human. A stop outlasts the run that met it."""

from typing import Any

from remit.kernel import timing
from remit.kernel.drafting.draft import Draft, wakes
from remit.kernel.rules.shared import notices
from remit.kernel.state.rows import Task
from remit.kernel.state.task_rows import HandlerRun, Verifying, lineage
from remit.policy.control.grants import OPERATOR
from remit.schemas.errors import Refusal, require
from remit.schemas.hashing import digest
from remit.schemas.stops import Cause, StopReminded, TaskStopped, refusal_for, refusal_for_ended


def stop(draft: Draft, task: Task, cause: Cause, reason: str, **about: Any) -> TaskStopped:
    place = (draft.rules.namespace, draft.session.name, task.key, str(task.stops))
    stopped = TaskStopped(
        agent=task.agent,
        task=task.name,
        stop=digest("remit.stop", *place)[:16].hex(),
        cause=cause,
        reason=reason,
        budget=task.budget,
        spent=task.spent,
        currency=draft.control.manifest.currency if draft.control.has_switched else "",
        at_ms=draft.now_ms,
        due_ms=_next_reminder(draft),
        **about,
    )
    draft.emit(stopped)
    _notify(draft, stopped, 0)
    return stopped


def refuse(draft: Draft, task: Task, cause: Cause, reason: str, **about: Any) -> None:
    """Stop the task and refuse the command. Raising would discard the stop."""
    draft.refusal = refusal_for(stop(draft, task, cause, reason, **about))


def require_going(draft: Draft, task: Task) -> None:
    """The task, and each that it draws on, may take a new step."""
    for each in lineage(draft.session, task):
        if each.ended:
            raise refusal_for_ended(each.name, each.ended)
        require(
            each.summary is None,
            Refusal.TASK_FINISHED,
            f"{each.name} is complete; new work needs a task with a new name",
        )
        if each.stopped:
            raise refusal_for(each.stopped)


def has_no_worker(draft: Draft, work: HandlerRun | Verifying) -> bool:
    """A timer that fires early says the opposite: a worker has just arrived."""
    return work.tries >= timing.MAX_ORDERS and (work.due_ms or 0) <= draft.now_ms


def out_of_time(task: Task) -> str:
    return f"Its {task.budget.seconds:,} s are up."


@wakes(Task)
def _wake_task(draft: Draft, task: Task) -> None:
    if task.stopped is None:
        stop(draft, task, "time", out_of_time(task))
        return
    draft.emit(StopReminded(task.agent, task.name, task.stopped.stop, _next_reminder(draft)))
    _notify(draft, task.stopped, task.reminders + 1)


def _next_reminder(draft: Draft) -> int:
    return notices.next_reminder(draft) if draft.control.applied else draft.now_ms + 3_600_000


def _notify(draft: Draft, stopped: TaskStopped, reminder: int) -> None:
    about = {"key": stopped.stop, "step": stopped.step or "", "tool": stopped.tool or ""}
    notice = {"kind": "stopped", "cause": stopped.cause, "reminder": reminder, "roles": [OPERATOR]}
    notices.send(draft, stopped.agent, stopped.task, notice | about)
