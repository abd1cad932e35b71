"""What stops a task before its next step: a cap, a loop, or the agent's own doubt."""

from typing import Any

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.shared import access
from remit.kernel.rules.tasks import stops
from remit.kernel.state.rows import Op, Task, row_key
from remit.kernel.state.task_rows import (
    RecentCalls,
    Waiver,
    call_id,
    lineage,
    refusal_count,
    task_of,
)
from remit.policy import budgets
from remit.policy.contracts.units import unit_of
from remit.schemas.budgets import Spend
from remit.schemas.errors import Refusal, require
from remit.schemas.intents import Propose
from remit.schemas.stops import AskHuman, HumanAnswered, Parked, Rebuffed, refusal_for

INVALID_CALLS = (Refusal.UNKNOWN_TOOL, Refusal.INVALID_ARGUMENTS, Refusal.KEY_CONFLICT)
_ONE_STEP = Spend(steps=1)


def admit(draft: Draft, task: Task, wanted: Spend, **about: Any) -> bool:
    """Whether the step fits every budget that it draws on. If not, the command is refused."""
    stops.require_going(draft, task)
    require(not task.is_claimed, Refusal.AWAITING_VERDICT, f"{task.name} is being verified")
    for each in lineage(draft.session, task):
        if each.deadline_ms is not None and draft.now_ms >= each.deadline_ms:
            stops.refuse(draft, each, "time", stops.out_of_time(each), **about)
            return False
        if meter := budgets.overrun(each.budget, each.spent, wanted):
            stops.refuse(draft, each, meter, _shortfall(draft, each, meter, wanted), **about)
            return False
    return True


def admit_call(draft: Draft, task: Task, command: Propose, fingerprint: bytes) -> bool:
    about: dict[str, Any] = {"step": command.name, "tool": command.tool, "detail": command.args}
    if not admit(draft, task, _ONE_STEP, **about):
        return False
    call, floor = call_id(command.tool, fingerprint), task.budget.confidence
    if loop := refusal_loop(draft, task, call) or _cycle(draft, task, call):
        stops.refuse(draft, task, "loop", loop, **about)
    elif floor and command.confidence is not None and command.confidence < floor:
        topic = row_key(command.name, call)
        if not draft.session.find(Waiver, row_key(task.key, topic)):
            reason = f"Its confidence in a step is {command.confidence:g}, below {floor:g}."
            stops.refuse(draft, task, "confidence", reason, topic=topic, **about)
    return draft.refusal is None


def admit_repeat(draft: Draft, task: Task, op: Op) -> bool:
    """Even a stopped task may replay a step, unless it is parked or this run saw it refused."""
    if op.status == "proposed":
        stops.require_going(draft, task)
    call = call_id(op.tool, op.first_fingerprint or op.fingerprint)
    if op.refused_in_run == task.run:
        if task.stopped and task.stopped.cause == "loop":
            raise refusal_for(task.stopped)
        if task.is_going and (loop := refusal_loop(draft, task, call)):
            stops.refuse(draft, task, "loop", loop, step=op.name, tool=op.tool, detail=op.args)
    return draft.refusal is None


def count_invalid_call(draft: Draft, command: Propose) -> None:
    """An agent can also loop on a proposal that is invalid, so those refusals count too."""
    task = task_of(draft.session, draft.by.name, command.task)
    if task.stopped:
        draft.refusal = refusal_for(task.stopped)
    elif task.is_going:
        call = call_id(command.tool, draft.opened.fingerprint(command.args))
        if loop := refusal_loop(draft, task, call):
            stops.refuse(draft, task, "loop", loop, step=command.name, detail=command.args)
        else:
            draft.emit(Rebuffed(task.agent, task.name, call))


def afford(draft: Draft, op: Op, cost: int) -> bool:
    """Whether the budgets cover the cost. If not, the task stops and the operation is parked."""
    if cost <= op.cost or not op.is_the_agents:
        return True
    wanted = Spend(money=cost - op.cost)
    for task in lineage(draft.session, task_of(draft.session, op.agent, op.task)):
        if task.budget.money is not None and task.spent.money + wanted.money > task.budget.money:
            reason = _shortfall(draft, task, "money", wanted)
            stopped = task.stopped or stops.stop(
                draft, task, "money", reason, step=op.name, tool=op.tool, detail=op.args
            )
            draft.emit(Parked(op.key, task.agent, task.name, refusal_for(stopped).detail))
            return False
    return True


def refusal_loop(draft: Draft, task: Task, call: str) -> str | None:
    count, most = refusal_count(draft.session, task, call).count, task.budget.refusals
    return f"It asks again for what was refused {count} times." if most and count >= most else None


def _cycle(draft: Draft, task: Task, call: str) -> str | None:
    most = task.budget.repeats
    if most and (recent := draft.session.find(RecentCalls, task.key)):
        for length, streak in enumerate(recent.streaks_after(call), 1):
            if streak > (most - 1) * length:
                what = "call" if length == 1 else f"{length} calls"
                return f"It has made the same {what} {most} times without progress."
    return None


def _shortfall(draft: Draft, task: Task, meter: budgets.Meter, wanted: Spend) -> str:
    cap, spent, more = (getattr(each, meter) for each in (task.budget, task.spent, wanted))
    currency = draft.control.manifest.currency if meter == "money" else ""
    write = unit_of("", currency).write
    needs = f", and needs {write(more)} more" if more else ""
    unit = currency or meter.replace("money", "in money")
    return f"It has used {write(spent)} of its {write(cap)} {unit}{needs}."


@answers(AskHuman)
def ask_human(draft: Draft, command: AskHuman) -> None:
    task = access.running_task(draft, command.task, command.run)
    topic = draft.opened.fingerprint(command.question)[:16].hex()
    if waiver := draft.session.find(Waiver, row_key(task.key, topic)):
        draft.emit(HumanAnswered(task.agent, task.name, waiver.note))
        return
    stops.require_going(draft, task)
    reason = "The agent asks for a human."
    stops.refuse(draft, task, "request", reason, detail=command.question, topic=topic)
