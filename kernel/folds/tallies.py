"""What its operations add up to for a task: spend, loops, and who is waiting."""

from remit.kernel.evolve import folds
from remit.kernel.folds.summons import rouse
from remit.kernel.state.rows import Op, Task
from remit.kernel.state.session import Session
from remit.kernel.state.task_rows import LONGEST_CYCLE, Rut, call_id, lineage, rebuffs, task_of
from remit.policy import budgets
from remit.schemas.operations import Skipped

REFUSED = ("denied", "rejected", "failed")


def charge(session: Session, task: Task, steps: int = 0, money: int = 0, tokens: int = 0) -> None:
    for each in lineage(session, task):
        session.update(each, spent=budgets.added(each.spent, steps, money, tokens))


def proposed(session: Session, op: Op) -> None:
    if not op.is_the_agents:
        return
    task = task_of(session, op.agent, op.task)
    session.update(op, previous=task.last_op)
    charge(session, session.update(task, last_op=op.key), steps=1)
    if task.budget.repeats:
        rut, call = session.find(Rut, task.key) or Rut(key=task.key), _call(op)
        calls = (call, *rut.calls)[:LONGEST_CYCLE]
        session.update(rut, calls=calls, streaks=rut.streaks_after(call))


def moved(session: Session, before: Op, op: Op) -> None:
    has_ended = op.is_final and not before.is_final
    is_held = op.status == "pending" and before.status != "pending"
    if not ((has_ended or is_held or op.cost != before.cost) and op.is_the_agents):
        return
    if op.cost != before.cost:
        charge(session, task_of(session, op.agent, op.task), money=op.cost - before.cost)
    task = task_of(session, op.agent, op.task)
    if is_held and op.key not in task.held:
        session.update(task, held=(*task.held, op.key))
    elif has_ended:
        _ended(session, task, op)


def _ended(session: Session, task: Task, op: Op) -> None:
    held = tuple(key for key in task.held if key != op.key)
    task = session.update(task, held=held, committed=task.committed + (op.status == "executed"))
    if task.handling or task.parent:
        rouse(session, task)
    if op.status in REFUSED:
        rebuff(session, task, _call(op))
    elif op.result and op.safety == "read" and task.budget.repeats:
        _read(session, task, _call(op), op.result.digest)


def _read(session: Session, task: Task, call: str, result: bytes) -> None:
    """A read that gives something new is progress. A write's result, with its new id, is not."""
    if rut := session.find(Rut, task.key):
        results = dict(rut.results)
        is_news = results.pop(call, result) != result
        latest = ((call, result), *results.items())[:LONGEST_CYCLE]
        streaks = (0,) * len(rut.streaks) if is_news else rut.streaks
        session.update(rut, results=latest, streaks=streaks)


def rebuff(session: Session, task: Task, call: str) -> None:
    row = rebuffs(session, task, call)
    session.update(row, count=row.count + 1)


@folds(Skipped)
def _skipped(session: Session, event: Skipped) -> None:
    """Each run may hear an old refusal once for each step. Asking yet again is insisting."""
    if event.status in REFUSED:
        op = session.get(Op, event.key)
        if op.heard_in == event.run:
            rebuff(session, task_of(session, op.agent, op.task), _call(op))
        session.update(op, heard_in=event.run)


def _call(op: Op) -> str:
    return call_id(op.tool, op.first_fingerprint or op.fingerprint)
