"""Having a worker run a task's handler, and deciding what follows when it returns."""

from itertools import takewhile

from remit.kernel import timing
from remit.kernel.drafting import bounds
from remit.kernel.drafting.draft import Draft, answers, wakes
from remit.kernel.rules.shared.access import require_worker, running_task
from remit.kernel.rules.tasks import stops
from remit.kernel.state.rows import Op, Task, row_key
from remit.kernel.state.task_rows import HandlerRun, lineage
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


def require_handler(draft: Draft, agent: str, *, accepting: str | None = None) -> None:
    terms = _handler_of(draft, agent)
    require(
        terms.handler,
        Refusal.NO_HANDLER,
        f"nothing would run the tasks of {agent}; add an @app.handler, and apply the app",
    )
    require(
        accepting is None or accepting in terms.accepts,
        Refusal.NO_HANDLER,
        f"{agent} takes no task from {accepting}; see @app.handler(agent=..., accepts=[...])",
    )


def take_up(draft: Draft, task: Task, round_number: int) -> None:
    """A run has begun: the handler's, if it names a round."""
    if round_number:
        handler_run = draft.session.find(HandlerRun, task.key)
        is_awaited = (
            handler_run and handler_run.round == round_number and not handler_run.has_started
        )
        require(is_awaited, Refusal.RUN_FENCED, "that order has been served or withdrawn")
        wait_ms = _handler_of(draft, task.agent).handler_ms + timing.DELIVERY_MS
        draft.emit(m.HandlerStarted(task.agent, task.name, draft.now_ms + wait_ms))
    elif task.handling:
        draft.emit(m.HandlerDismissed(task.agent, task.name))


@wakes(HandlerRun)
def _wake_handler_run(draft: Draft, handler_run: HandlerRun) -> None:
    task = draft.session.get(Task, handler_run.key)
    handler = _handler_of(draft, task.agent).handler
    if task.stopped:
        draft.emit(m.TaskSuspended(task.agent, task.name, at_once=False))
    elif handler_run.has_started:
        _fail(draft, task, handler_run, draft.say("No report came by the deadline."))
    elif handler is None or stops.has_no_worker(draft, handler_run):
        stops.stop(draft, task, "handler", "No worker has run its handler.")
    else:
        due_ms = draft.now_ms + timing.back_off(timing.REISSUE_MS, handler_run.tries)
        draft.emit(m.HandlerOrdered(task.agent, task.name, draft.reissue_at(handler_run, due_ms)))
        draft.brief(orders.Handle, task, m.HandlerCall(handler, handler_run.round), due_ms)


@answers(m.Suspend)
def suspend(draft: Draft, command: m.Suspend) -> None:
    task = running_task(draft, command.task, command.run)
    require(task.is_top, Refusal.MALFORMED_COMMAND, "suspend the task at the top")
    handler_run = draft.session.find(HandlerRun, task.key)
    if task.is_finished or (handler_run and not handler_run.has_started):
        return  # scheduling it afresh would forget its failures
    require_handler(draft, task.agent)
    awaited = (draft.session.find(Op, key) for key in command.awaited)
    has_news = task.has_news or any(op and op.is_final for op in awaited)
    is_held_up = any(each.stopped for each in lineage(draft.session, task))
    is_waiting = not has_news and (is_held_up or _is_waiting(draft, task))
    if handler_run and not (has_news or is_waiting):
        _fail(draft, task, handler_run, draft.say("It returned, and its task is not complete."))
    else:
        draft.emit(m.TaskSuspended(task.agent, task.name, at_once=not is_waiting))


def _is_waiting(draft: Draft, task: Task) -> bool:
    """A tree too large to search counts as idle, since a task that waits has no timer."""
    if task.open or task.stopped or task.is_claimed:
        return True
    draft.work += bounds.ROW_WORK
    children = (draft.session.get(Task, key) for key in task.open_children)
    searched = takewhile(lambda _: draft.work < bounds.STEP_WORK, children)
    return any(child.handed_off or _is_waiting(draft, child) for child in searched)


@answers(m.ReportHandlerError)
def report_error(draft: Draft, report: m.ReportHandlerError) -> None:
    require_worker(draft)
    handler_run = draft.session.find(HandlerRun, row_key(report.agent, report.task))
    if handler_run is None or handler_run.round != report.round:
        raise RefusalError(Refusal.STALE_REPORT)
    _fail(draft, draft.session.get(Task, handler_run.key), handler_run, report.error)


def _fail(draft: Draft, task: Task, handler_run: HandlerRun, error: Payload | None) -> None:
    if error and handler_run.failures + 1 >= MAX_FAILURES and not task.stopped:
        stops.stop(
            draft, task, "handler", f"Its handler failed {MAX_FAILURES} times.", detail=error
        )
    else:
        due_ms = draft.now_ms + timing.back_off(timing.RETRY_MS, handler_run.failures)
        draft.emit(m.HandlerFailed(task.agent, task.name, error, due_ms))
