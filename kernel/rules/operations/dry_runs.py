"""Dry runs: the real rules, run on a copy of the session that is then thrown away."""

import msgspec
from msgspec.structs import asdict, replace

from remit.kernel.drafting import bounds
from remit.kernel.drafting.bodies import Forecast, Planned, Share, read_as
from remit.kernel.drafting.draft import Draft, Request, answers
from remit.kernel.rules.operations import notes, pipeline, proposals, room_answers, stakes
from remit.kernel.rules.shared import dispatch
from remit.kernel.rules.shared.access import require_limit_reader, running_task
from remit.kernel.rules.shared.forecasts import is_wanted
from remit.kernel.rules.tasks import provenance
from remit.kernel.state.rows import Op, Task, Usage
from remit.kernel.state.session import Session
from remit.policy.cedar.forecasts import supposed
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.forecasts import ForecastMade
from remit.schemas.hashing import operation_key
from remit.schemas.intents import Propose
from remit.schemas.operations import Approved, FactsFetched
from remit.schemas.partitions import LIMIT
from remit.schemas.provenance import LimitRead, ReadLimit, Rehearse, Rehearsed
from remit.schemas.waits import Deferred

MAX_CALLS = 50
MAX_WORK = 500_000
_MAX_REASON_CHARS = 300
_UNTRIED = "The dry run has done all the work that one may. Try a shorter or smaller plan."
_AS_SUPPLIED = "The facts are as supplied; none were fetched."


@answers(Rehearse)
def rehearse(draft: Draft, command: Rehearse) -> None:
    task = running_task(draft, command.task, command.run)
    provenance.require_room(draft, task)
    calls = read_as(list[Planned], draft.opened.value(command.calls), "a list of calls")
    require(len(calls) <= MAX_CALLS, Refusal.MALFORMED_COMMAND, f"over {MAX_CALLS} calls")
    session, forecasts = draft.session.fork(), list[Forecast]()
    carried: tuple[str, ...] = ()
    for number, call in enumerate(calls, 1):
        # No real step's name shares a control character.
        forecast = _try(draft, session, task, call, f"\x00{number}")
        forecasts.append(replace(forecast, assumed=carried + forecast.assumed))
        carried = tuple(dict.fromkeys(carried + _suppositions(draft, call, forecast)))
    wrapped = draft.wrap(msgspec.to_builtins(forecasts))
    draft.emit(Rehearsed(task.agent, task.name, task.run, wrapped))


def _try(draft: Draft, before: Session, task: Task, call: Planned, name: str) -> Forecast:
    """What the call would meet. `before` becomes the session as it would then be."""
    if draft.work > MAX_WORK:
        return Forecast(tool=call.tool, verdict="unknown", reason=_UNTRIED)
    proposal = Propose(task.name, task.run, name, call.tool, draft.wrap(call.args))
    request, rules = Request(draft.command, proposal, draft.by), draft.rules._replace(offers={})
    scratch = Draft(before.fork(), request, draft.now_ms, rules)
    key = operation_key(rules.namespace, before.name, task.agent, task.name, name)
    try:
        proposals.propose(scratch, proposal)
        if scratch.refusal:  # it would stop the task, so there is no stop yet to resolve
            raise RefusalError(scratch.refusal.code, scratch.refusal.detail.partition("\n")[0])
        forecast = _follow(scratch, key, call)
    except RefusalError as why:
        reason = why.detail[:_MAX_REASON_CHARS]
        forecast = Forecast(tool=call.tool, verdict="refused", rule=why.code, reason=reason)
    else:
        before.changes |= scratch.session.changes
    draft.work += scratch.work + bounds.ITEM_WORK + bounds.work_to_open(proposal.args)
    return forecast


def _follow(scratch: Draft, key: str, call: Planned) -> Forecast:
    """Stand in for the worker that fetches facts, and for each human who is asked."""
    forecast = Forecast(tool=call.tool, verdict="go")
    if scratch.op(key).status == "fetching" and is_wanted(scratch, scratch.op(key)):
        scratch.emit(ForecastMade(key, supposed(100, 100, 0)))
        forecast = replace(forecast, assumed=("History would give it the best of forecasts.",))
    if scratch.op(key).status == "fetching" and not scratch.tool(scratch.op(key)).spec.facts_schema:
        pipeline.judge(scratch, scratch.op(key))
    if scratch.op(key).status == "fetching":
        if call.facts is None:
            wanted = ", ".join(scratch.tool(scratch.op(key)).facts.type["attributes"])
            reason = f"Policy needs facts, and a dry run fetches none. Supply: {wanted}."
            return replace(forecast, verdict="unknown", reason=reason)
        facts = scratch.wrap(call.facts)
        scratch.emit(FactsFetched(key, facts, scratch.opened.fingerprint(facts)))
        pipeline.judge(scratch, scratch.op(key))
        forecast = replace(forecast, assumed=(*forecast.assumed, _AS_SUPPLIED))
    if (tool := scratch.tool(scratch.op(key))).is_respelt and not tool.spec.domain:
        as_spelt = "The arguments are as spelt; the tool's validators and aliases have not run."
        forecast = replace(forecast, assumed=(*forecast.assumed, as_spelt))
    if awaited := scratch.op(key).room_awaited:  # the client reads each limit's usage for itself
        room_answers.found(scratch, scratch.op(key), *awaited)
    while (op := scratch.op(key)).status == "pending":
        if scratch.work > MAX_WORK:
            return Forecast(tool=call.tool, verdict="unknown", reason=_UNTRIED)
        if not forecast.approvals:
            forecast = replace(forecast, verdict="hold", rule=op.rule, reason=_reason(scratch, op))
        forecast = replace(forecast, approvals=(*forecast.approvals, op.roles))
        scratch.emit(Approved(key, op.roles[0], ""))
        pipeline.judge(scratch, scratch.op(key))
    if op.status == "waiting":
        forecast = _wait_out(scratch, op, forecast)
        op = scratch.op(key)
    if op.status == "proposed" and stakes.read_by(scratch.control, op):
        reason = "Policy reads the past, which other sessions keep, and a dry run asks none."
        return replace(forecast, verdict="unknown", reason=reason)
    if op.status == "proposed":
        raise RefusalError(Refusal.TASK_STOPPED, "It costs more than the task has left.")
    if op.is_final:
        reason = _reason(scratch, op)
        return replace(forecast, verdict="deny", rule=op.rule, reason=reason, approvals=())
    if call.notes:
        notes.take(scratch, scratch.wrap([["set", *note] for note in call.notes.items()]))
    return replace(
        forecast,
        rule=forecast.rule or op.rule,
        limits=tuple(Share(**asdict(share)) for share in op.shares),
        cost=op.cost,
        halted=dispatch.is_halted(scratch, op),
    )


def _wait_out(scratch: Draft, op: Op, forecast: Forecast) -> Forecast:
    """Judge it again at the time for which it waits, if that is known."""
    reason = _reason(scratch, op)
    wait = next(event for event in reversed(scratch.events) if isinstance(event, Deferred))
    if wait.until_ms:
        scratch.now_ms = wait.due_ms
        scratch.session.stamp = scratch.session.stamp._replace(now_ms=wait.due_ms)
        pipeline.judge(scratch, op)
    if forecast.approvals:
        return replace(forecast, reason=f"{forecast.reason} If approved now: {reason}".lstrip())
    return replace(forecast, verdict="hold", rule=op.rule, reason=reason)


def _reason(scratch: Draft, op: Op) -> str:
    return str(scratch.opened.value(op.reason))[:_MAX_REASON_CHARS] if op.reason else ""


def _suppositions(draft: Draft, call: Planned, forecast: Forecast) -> tuple[str, ...]:
    """What the forecasts of later calls take for granted about this one."""
    if forecast.verdict == "unknown":
        return ("Earlier calls whose judgement is unknown cost nothing and leave no notes.",)
    if forecast.verdict not in ("go", "hold"):
        return ()
    if draft.control.manifest.notes.type["attributes"]:
        return ("Earlier calls that may go ahead do, and leave only the notes supplied.",)
    return ("Earlier calls that may go ahead do.",)


@answers(ReadLimit)
def read_limit(draft: Draft, command: ReadLimit) -> None:
    require(draft.session.name.startswith(LIMIT), Refusal.MALFORMED_COMMAND, "it is not a limit")
    require_limit_reader(draft)
    usage = draft.session.find(Usage, command.period)
    draft.emit(LimitRead(command.period, usage.used if usage else 0))
