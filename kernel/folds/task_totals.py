"""What a task's operations add up to: its spend, its repeated calls, and which are held."""

from remit.kernel.evolve import folds
from remit.kernel.folds.handler_runs import resume_if_suspended
from remit.kernel.state.rows import Op, Task
from remit.kernel.state.session import Session
from remit.kernel.state.task_rows import (
    LONGEST_CYCLE,
    RecentCalls,
    call_id,
    lineage,
    refusal_count,
    task_of,
)
from remit.policy import budgets
from remit.schemas.operations import Skipped

REFUSED = ("denied", "rejected", "failed", "bounced")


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
        recent, call = session.find(RecentCalls, task.key) or RecentCalls(key=task.key), _call(op)
        calls = (call, *recent.calls)[:LONGEST_CYCLE]
        session.update(recent, calls=calls, streaks=recent.streaks_after(call))


def moved(session: Session, before: Op, op: Op) -> None:
    has_ended = op.is_final and not before.is_final
    is_held = op.status in ("pending", "waiting") and before.status != op.status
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
        resume_if_suspended(session, task)
    if op.status in REFUSED:
        count_refusal(session, task, _call(op))
    elif op.result and op.safety == "read" and task.budget.repeats:
        _read(session, task, _call(op), op.result.digest)


def _read(session: Session, task: Task, call: str, result: bytes) -> None:
    """A read that gives something new is progress. A write's result, with its new id, is not."""
    if recent := session.find(RecentCalls, task.key):
        results = dict(recent.results)
        is_news = results.pop(call, result) != result
        latest = ((call, result), *results.items())[:LONGEST_CYCLE]
        streaks = (0,) * len(recent.streaks) if is_news else recent.streaks
        session.update(recent, results=latest, streaks=streaks)


def count_refusal(session: Session, task: Task, call: str) -> None:
    row = refusal_count(session, task, call)
    session.update(row, count=row.count + 1)


@folds(Skipped)
def _skipped(session: Session, event: Skipped) -> None:
    """A rerun meets each old refusal once, by replaying. Only a second time counts as a loop."""
    if event.status in REFUSED:
        op = session.get(Op, event.key)
        if op.refused_in_run == event.run:
            count_refusal(session, task_of(session, op.agent, op.task), _call(op))
        session.update(op, refused_in_run=event.run)


def _call(op: Op) -> str:
    return call_id(op.tool, op.first_fingerprint or op.fingerprint)
