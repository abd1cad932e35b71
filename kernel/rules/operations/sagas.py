"""Undoing the writes of a saga that has failed or been cancelled: one at a time, latest first.

Each step is a timer's, so no receipt waits for it, and a new decider takes up where the last was.
"""

from itertools import takewhile

from remit.kernel.drafting import bounds
from remit.kernel.drafting.draft import Draft, answers, wakes
from remit.kernel.folds.sagas import Saga
from remit.kernel.folds.sessions import Erasure
from remit.kernel.rules.operations import undo
from remit.kernel.rules.shared import notices
from remit.kernel.rules.shared.access import running_task
from remit.kernel.state.rows import Op, Task
from remit.kernel.state.task_rows import lineage, task_of
from remit.schemas import sagas as m


@answers(m.DeclareSaga)
def declare(draft: Draft, command: m.DeclareSaga) -> None:
    task = running_task(draft, command.task, command.run)
    if not (task.is_saga or task.is_finished):  # a rerun comes this way again
        draft.emit(m.SagaDeclared(task.agent, task.name))


@wakes(Saga)
def _step(draft: Draft, saga: Saga) -> None:
    task = draft.session.get(Task, saga.key)
    family = list(lineage(draft.session, task))
    # An open write may yet land, and would come first. A saga above this one does its work too.
    if task.open_writes or any(draft.session.find(Saga, each.key) for each in family[1:]):
        draft.emit(m.SagaAdvanced(task.agent, task.name, saga.latest, saga.at))
        return
    latest = family[-1].last_effect
    key = saga.at if latest == saga.latest else latest
    while key and draft.has_room and not _needs_undoing(draft, task, draft.op(key)):
        key = draft.op(key).previous_effect
    if key and not draft.has_room:
        draft.emit(m.SagaAdvanced(task.agent, task.name, latest, key, draft.now_ms))
        return
    draft.emit(m.SagaAdvanced(task.agent, task.name, latest, key))
    is_under_way = key and _undo(draft, saga, draft.op(key))
    if not (is_under_way or draft.session.get(Saga, saga.key).has_ended):
        draft.emit(m.SagaEnded(task.agent, task.name, key))


def _needs_undoing(draft: Draft, task: Task, op: Op) -> bool:
    family = list(lineage(draft.session, task_of(draft.session, op.agent, op.task)))
    draft.work += bounds.ROW_WORK * (1 + len(family))
    # What a human has taken over is theirs to finish, whatever becomes of the tasks above it.
    covering = takewhile(lambda each: each.ended != "taken_over", family)
    if not any(each.key == task.key for each in covering):
        return False
    if op.status != "executed" or op.is_left_standing or undo.is_undone(draft, op):
        return False
    if not (undo.has_undo(draft, op) or op.escalated):
        _pass_over(draft, op)
    return undo.has_undo(draft, op)


def _pass_over(draft: Draft, op: Op) -> None:
    draft.emit(m.UndoSkipped(op.key))
    if not draft.session.find(Erasure):
        draft.work += bounds.ITEM_WORK
        reason = f"Its task is being undone, and {op.tool} has no undo, so it still stands."
        notices.escalate(draft, op, "no_undo", reason, None)


def _undo(draft: Draft, saga: Saga, op: Op) -> bool:
    """Return whether the write's undo is under way. After one has come to nothing, a human asks."""
    if op.undo:
        return not draft.op(op.undo).is_final
    if draft.session.find(Erasure):  # ending a task to forget its subject takes nothing back
        return False
    if saga.by.startswith("human:"):
        undo.begin(draft, op, saga.by, saga.grant)
    else:
        undo.begin(draft, op, op.proposer, op.grant)
    return True  # if it has already ended, that has set the timer again
