"""Getting a task's handler run, and deciding what it means when the handler lets go."""

from itertools import takewhile

from remit.kernel import timing
from remit.kernel.drafting import bounds
from remit.kernel.drafting.draft import Draft, answers, wakes
from remit.kernel.rules import stops
from remit.kernel.rules.access import require_worker, running_task
from remit.kernel.state.rows import Op, Task, row_key
from remit.kernel.state.task_rows import Summons, task_of
from remit.policy.budgets import terms_of
from remit.schemas import assignments as m
from remit.schemas import orders
from remit.schemas.budgets import AgentSpec
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError, require

MAX_FAILURES = 3


def _handler_of(draft: Draft, agent: str) -> AgentSpec:
    terms = terms_of(draft.control.applied, agent)
    return next((spec for spec in terms if spec.handler), AgentSpec())


def require_handler(draft: Draft, agent: str) -> None:
    require(
        _handler_of(draft, agent).handler,
        Refusal.NO_HANDLER,
        f"nothing would run the tasks of {agent}; add an @app.handler, and apply the app",
    )


def take_up(draft: Draft, task: Task, summoned_in: int) -> None:
    """A run has begun: the handler's, if it names a round."""
    if summoned_in:
        summons = draft.session.find(Summons, task.key)
        is_called_for = summons and summons.round == summoned_in and not summons.has_started
        require(is_called_for, Refusal.RUN_FENCED, "that order has been served or withdrawn")
        wait_ms = _handler_of(draft, task.agent).handler_ms + timing.DELIVERY_MS
        draft.emit(m.HandlerStarted(task.agent, task.name, draft.now_ms + wait_ms))
    elif task.handling:
        draft.emit(m.HandlerDismissed(task.agent, task.name))


@wakes(Summons)
def _summon(draft: Draft, summons: Summons) -> None:
    task = draft.session.get(Task, summons.key)
    handler = _handler_of(draft, task.agent).handler
    if task.stopped:
        draft.emit(m.TaskSuspended(task.agent, task.name, at_once=False))
    elif summons.has_started:
        _fail(draft, task, summons, draft.say("No report came by the deadline."))
    elif handler is None or stops.has_no_worker(draft, summons):
        stops.stop(draft, task, "handler", "No worker has run its handler.")
    else:
        due_ms = draft.now_ms + timing.back_off(timing.REISSUE_MS, summons.tries)
        draft.emit(m.HandlerOrdered(task.agent, task.name, draft.reissue_at(summons, due_ms)))
        draft.brief(orders.Handle, task, m.HandlerCall(handler, summons.round), due_ms)


@answers(m.Suspend)
def suspend(draft: Draft, command: m.Suspend) -> None:
    task = running_task(draft, command.task, command.run)
    require(not task.parent, Refusal.MALFORMED_COMMAND, "suspend the task at the top")
    summons = draft.session.find(Summons, task.key)
    if task.is_finished or (summons and not summons.has_started):
        return  # summoning it afresh would forget its failures
    require_handler(draft, task.agent)
    awaited = (draft.session.find(Op, key) for key in command.awaited)
    has_news = any(op and op.is_final for op in awaited)
    is_waiting = not has_news and _is_waiting(draft, task)
    if summons and not (has_news or is_waiting):
        _fail(draft, task, summons, draft.say("It returned, and its task is not complete."))
    else:
        draft.emit(m.TaskSuspended(task.agent, task.name, at_once=not is_waiting))


def _is_waiting(draft: Draft, task: Task) -> bool:
    """A tree too large to search counts as idle, since a task that waits has no timer."""
    if task.open or task.stopped or task.is_claimed:
        return True
    draft.work += bounds.ROW_WORK
    children = (task_of(draft.session, task.agent, name) for name in task.open_children)
    searched = takewhile(lambda _: draft.work < bounds.STEP_WORK, children)
    return any(_is_waiting(draft, child) for child in searched)


@answers(m.ReportHandlerError)
def report_error(draft: Draft, report: m.ReportHandlerError) -> None:
    require_worker(draft)
    summons = draft.session.find(Summons, row_key(report.agent, report.task))
    if summons is None or summons.round != report.round:
        raise RefusalError(Refusal.STALE_REPORT)
    _fail(draft, draft.session.get(Task, summons.key), summons, report.error)


def _fail(draft: Draft, task: Task, summons: Summons, error: Payload | None) -> None:
    if error and summons.failures + 1 >= MAX_FAILURES and not task.stopped:
        stops.stop(
            draft, task, "handler", f"Its handler failed {MAX_FAILURES} times.", detail=error
        )
    else:
        due_ms = draft.now_ms + timing.back_off(timing.RETRY_MS, summons.failures)
        draft.emit(m.HandlerFailed(task.agent, task.name, error, due_ms))
