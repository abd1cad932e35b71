"""Work on a task that is too much for one decision. A timer takes one step of it at a time."""

from collections.abc import Callable

from msgspec.structs import replace

from remit.kernel.drafting.draft import Draft, wakes
from remit.kernel.folds.postponed import Backlog
from remit.kernel.state.rows import row_key
from remit.kernel.state.session import Session
from remit.schemas.stops import Work, WorkDeferred

Step = Callable[[Draft, WorkDeferred], WorkDeferred | None]  # it returns what is left

_STEPS: dict[Work, Step] = {}


def steps(work: Work) -> Callable[[Step], Step]:
    def register(step: Step) -> Step:
        _STEPS[work] = step
        return step

    return register


def find(session: Session, agent: str, task: str, work: Work) -> Backlog | None:
    return session.find(Backlog, row_key(agent, task, work))


def defer(draft: Draft, work: WorkDeferred) -> None:
    draft.emit(replace(work, due_ms=draft.now_ms))


def advance(draft: Draft, work: WorkDeferred) -> None:
    """Do what there is room for. What is left takes the place of the task's backlog of its kind."""
    if left := _STEPS[work.work](draft, work):
        defer(draft, left)
    elif find(draft.session, work.agent, work.task, work.work):
        draft.emit(WorkDeferred(work.agent, work.task, work.work))


@wakes(Backlog)
def _go_on(draft: Draft, backlog: Backlog) -> None:
    advance(draft, backlog.left)
