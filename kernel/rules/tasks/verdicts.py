"""Completion is a claim. Only a verdict that passes it finishes the task and commits its state."""

from remit.kernel import timing
from remit.kernel.drafting.draft import Draft, answers, wakes
from remit.kernel.rules.shared import access
from remit.kernel.rules.tasks import guardrails, stops, verifier_orders
from remit.kernel.state.rows import Task, name_in, row_key
from remit.kernel.state.task_rows import CLAIMING, Verifying, is_ended, state_of
from remit.schemas import verdicts as m
from remit.schemas.budgets import Spend
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.tasks import Complete, TaskCompleted

MAX_ERRORS = 3
_CHECKED = "No verifier is registered. Remit checked only that no operation or child is open."
_STALE = "Another task has committed the agent's state since this run read it. Start a new run."


@answers(Complete)
def complete(draft: Draft, command: Complete) -> None:
    task = access.running_task(draft, command.task, command.run)
    if task.summary:
        draft.emit(m.VerdictRecalled(task.agent, task.name, task.verifier, task.evidence))
    elif task.is_claimed:  # the first claim stands, and its verdict answers this one too
        due_ms = draft.session.get(Verifying, task.key).due_ms
        draft.emit(m.VerdictAwaited(task.agent, task.name, due_ms or draft.now_ms))
    else:
        _claim(draft, task, command)


def _claim(draft: Draft, task: Task, command: Complete) -> None:
    stops.require_going(draft, task)
    require(not task.open, Refusal.OPERATIONS_OPEN, f"{task.open} still pending or in flight")
    require(
        not task.open_children, Refusal.CHILDREN_OPEN, ", ".join(map(name_in, task.open_children))
    )
    if not guardrails.admit(draft, task, Spend()):
        return
    if loop := guardrails.refusal_loop(draft, task, CLAIMING):
        stops.refuse(draft, task, "loop", loop, detail=command.summary)
        return
    verifier = verifier_orders.verifier_of(draft, task)
    if not verifier.verifier and verifier_orders.is_required(draft, task):
        reason = f"The app requires a verifier, and has none for {task.agent}."
        stops.refuse(draft, task, "verifier", reason, detail=command.summary)
        return
    draft.emit(
        m.CompletionClaimed(
            agent=task.agent,
            task=task.name,
            run=task.run,
            claim=task.claims + 1,
            verifier=verifier.verifier or m.BUILT_IN,
            summary=command.summary,
            state=command.state,
        )
    )
    claim = draft.session.get(Verifying, task.key)
    if verifier.verifier:
        _order(draft, task, claim)
    else:
        _give(draft, task, claim, True, None, draft.say(_CHECKED))


def _order(draft: Draft, task: Task, claim: Verifying) -> None:
    deadline_ms = verifier_orders.send(draft, task, claim, task.last_op)
    backed_off_ms = draft.now_ms + timing.back_off(timing.REISSUE_MS, claim.tries)
    due_ms = draft.reissue_at(claim, max(deadline_ms, backed_off_ms))
    draft.emit(m.VerdictAwaited(task.agent, task.name, due_ms, ordered=True))


@wakes(Verifying)
def _wake_claim(draft: Draft, claim: Verifying) -> None:
    task = draft.session.get(Task, claim.key)
    if stops.has_no_worker(draft, claim) and not task.stopped:
        stops.stop(draft, task, "verifier", f"No worker has run its verifier, {claim.verifier}.")
    else:
        _order(draft, task, claim)


@answers(m.TurnPage)
def turn_page(draft: Draft, command: m.TurnPage) -> None:
    task, claim = _awaited(draft, command)
    op = draft.op(command.start)
    require((op.agent, op.task) == (task.agent, task.name), Refusal.UNKNOWN_OPERATION)
    deadline_ms = verifier_orders.send(draft, task, claim, op.key)
    draft.emit(m.VerdictAwaited(task.agent, task.name, deadline_ms))


@answers(m.ReportVerdict)
def report_verdict(draft: Draft, report: m.ReportVerdict) -> None:
    task, claim = _awaited(draft, report)
    if report.outcome != "unknown":
        _give(draft, task, claim, report.outcome == "passed", report.reasons, report.evidence)
    elif claim.errors + 1 >= MAX_ERRORS and not task.stopped:
        reason = f"Its verifier, {claim.verifier}, broke {MAX_ERRORS} times."
        stops.stop(draft, task, "verifier", reason, detail=report.reasons)
    else:
        due_ms = draft.now_ms + timing.back_off(timing.RETRY_MS, claim.errors)
        draft.emit(m.VerdictAwaited(task.agent, task.name, due_ms, erred=report.reasons))


def _awaited(draft: Draft, command: m.TurnPage | m.ReportVerdict) -> tuple[Task, Verifying]:
    access.require_worker(draft)
    claim = draft.session.find(Verifying, row_key(command.agent, command.task))
    if claim is None or claim.claim != command.claim:
        raise RefusalError(Refusal.STALE_REPORT)
    task = draft.session.get(Task, claim.key)
    require(not is_ended(draft.session, task), Refusal.STALE_REPORT, "a human has ended the task")
    return task, claim


def _give(
    draft: Draft,
    task: Task,
    claim: Verifying,
    passed: bool,
    reasons: Payload | None,
    evidence: Payload | None,
) -> None:
    verifier, version = claim.verifier, state_of(draft.session, task.agent).version
    if passed and claim.state and claim.base_version != version:
        verifier, passed, evidence = m.BUILT_IN, False, None
        reasons = draft.opened.wrap([_STALE], None)
    draft.emit(
        m.VerdictGiven(
            agent=task.agent,
            task=task.name,
            claim=claim.claim,
            verifier=verifier,
            passed=passed,
            reasons=reasons,
            evidence=evidence,
        )
    )
    if passed:
        if claim.state:
            draft.emit(m.StateCommitted(task.agent, task.name, version + 1, claim.state))
        stop = task.stopped.stop if task.stopped else None
        draft.emit(TaskCompleted(task.agent, task.name, claim.run, claim.summary, stop))
