"""A human extends a stopped task, takes a task over, or cancels it. An agent fails its own."""

from msgspec.structs import replace

from remit.kernel.drafting import bounds
from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.operations import endings, pipeline
from remit.kernel.rules.shared import backlogs
from remit.kernel.rules.shared.access import require_operator, running_task
from remit.kernel.rules.tasks import stops
from remit.kernel.state.rows import UNSENT, Task, row_key
from remit.kernel.state.task_rows import task_of
from remit.policy import budgets
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.operations import Withdrawn
from remit.schemas.sagas import FailTask, SagaBegan
from remit.schemas.stops import Ending, EndTask, ExtendTask, TaskEnded, TaskExtended, WorkDeferred

_REPEATED_NOTE_BYTES = 1024  # a longer note is recorded once, and not for each descendant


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
    earlier = backlogs.find(draft.session, task.agent, task.name, "extending")
    parked = (earlier.left.keys if earlier else ()) + task.parked
    backlogs.advance(draft, WorkDeferred(task.agent, task.name, "extending", parked))


@backlogs.steps("extending")
def _judge_parked(draft: Draft, work: WorkDeferred) -> WorkDeferred | None:
    for number, key in enumerate(work.keys):
        if (op := draft.op(key)).status == "proposed":
            if not draft.has_room:
                return replace(work, keys=work.keys[number:])
            draft.work += bounds.ITEM_WORK + bounds.work_to_open(op.args, op.facts)
            pipeline.consider(draft, op)
    return None


@answers(EndTask)
def end_task(draft: Draft, command: EndTask) -> None:
    _end_tree(draft, _unfinished(draft, command), command.how, command.note)


@answers(FailTask)
def fail_task(draft: Draft, command: FailTask) -> None:
    """Not while it is stopped or being verified: then its fate is in other hands."""
    draft.control.require_readable(command)
    task = running_task(draft, command.task, command.run)
    if task.ended != "failed":
        stops.require_going(draft, task)
        require(not task.is_claimed, Refusal.AWAITING_VERDICT, f"{task.name} is being verified")
        _end_tree(draft, task, "cancelled", command.reason)


def _end_tree(draft: Draft, task: Task, how: Ending, note: Payload | None) -> None:
    """The task ends now, which bars every unsent call beneath it. Tidying up may take longer."""
    repeated = note if bounds.size_of(note) <= _REPEATED_NOTE_BYTES else None
    by = draft.by
    work = WorkDeferred(task.agent, task.name, "ending", task.parked, by.actor, by.key_id, repeated)
    is_clear = _clear(draft, task, task.parked, how, work)
    _end(draft, task, how, work, note)
    if not is_clear:
        backlogs.defer(draft, work)


@backlogs.steps("ending")
def _clear_ended(draft: Draft, work: WorkDeferred) -> WorkDeferred | None:
    task = task_of(draft.session, work.agent, work.task)
    how: Ending = "taken_over" if task.ended == "taken_over" else "cancelled"
    return None if _clear(draft, task, work.keys, how, work) else work


def _clear(
    draft: Draft, task: Task, parked: tuple[str, ...], how: Ending, work: WorkDeferred
) -> bool:
    """End the task's descendants, the deepest first. Return whether there was room for all.

    Calls that wait for a human are withdrawn. Others not yet sent are denied at the lease.
    """
    for child_key in task.open_children:
        child = draft.session.get(Task, child_key)
        if not (_clear(draft, child, child.parked, how, work) and draft.has_room):
            return False
        _end(draft, child, how, work, work.note)
    for key in (*task.held, *parked):
        if (op := draft.op(key)).status in UNSENT:
            if not draft.has_room:
                return False
            draft.work += bounds.ITEM_WORK
            endings.end(draft, op, Withdrawn(key, work.by))
    return True


def _end(draft: Draft, task: Task, how: Ending, work: WorkDeferred, note: Payload | None) -> None:
    draft.work += bounds.ITEM_WORK + bounds.ROW_WORK * len(task.parked)
    stop, by = task.stopped.stop if task.stopped else None, work.by
    draft.emit(TaskEnded(agent=task.agent, task=task.name, stop=stop, how=how, by=by, note=note))
    if task.is_saga and how == "cancelled":
        draft.emit(SagaBegan(task.agent, task.name, by, work.grant))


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
