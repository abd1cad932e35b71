"""Starting a run. A task's first run fixes its budget, and no later one can change that."""

from msgspec.structs import replace

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.shared.access import require_agent, running_task
from remit.kernel.rules.tasks import delegation, handlers, stops
from remit.kernel.state.rows import Task, row_key
from remit.kernel.state.task_rows import lineage, state_of
from remit.policy import budgets
from remit.schemas import tasks as m
from remit.schemas.errors import Refusal, require


@answers(m.StartRun)
def start_run(draft: Draft, command: m.StartRun) -> None:
    require_agent(draft)
    session, agent = draft.session, draft.by.name
    if not session.head.owner:
        draft.emit(m.SessionOpened(agent, command.key_id))
    parent = running_task(draft, command.parent, command.parent_run) if command.parent else None
    task = session.find(Task, row_key(agent, command.task))
    if task is None or not task.run:
        task = _opened(draft, command, parent, task)
    runs_within = None if task.is_top else task.parent_name
    require(command.parent in (None, runs_within), Refusal.KEY_CONFLICT, "that name is taken")
    state = state_of(session, agent)
    draft.emit(
        m.RunStarted(
            agent,
            task.name,
            task.run + 1,
            delegation.user_of_run(draft, task),
            session.head.key_id,
            labels=command.labels | _variant_labels(draft),
            parent=runs_within,
            budget=None if task.budget == budgets.DEFAULT else task.budget,
            deadline_ms=task.deadline_ms,
            spent=task.spent if task.run else None,
            committed=task.committed,
            snapshot=task.snapshot,
            state=state.value,
            state_version=state.version,
            input=opening.input if (opening := task.assigned or task.handed_off) else None,
        )
    )
    handlers.take_up(draft, task, command.round)


def _variant_labels(draft: Draft) -> dict[str, str]:
    variants = draft.control.variants.get(draft.by.name)
    return variants.labels_for(draft.by.name, draft.session.name) if variants else {}


def _opened(draft: Draft, command: m.StartRun, parent: Task | None, assigned: Task | None) -> Task:
    """The task as it will be once its first run has started."""
    agent = draft.by.name
    task = assigned or Task(key=row_key(agent, command.task), agent=agent, name=command.task)
    allowed = budgets.budget_of(draft.control.applied, agent)
    if task.assigned:
        allowed = budgets.overridden(allowed, task.assigned.budget)
    elif task.handed_off:
        allowed = task.budget
    elif parent:
        require_room_for_child(draft, parent)
        task = replace(task, parent=parent.key, on_behalf_of=parent.on_behalf_of)
        allowed = budgets.inherited(parent.budget)
    budget = budgets.tightened(allowed, command.budget)
    deadline_ms = None if budget.seconds is None else draft.now_ms + budget.seconds * 1000
    return replace(task, budget=budget, deadline_ms=deadline_ms)


def require_room_for_child(draft: Draft, parent: Task) -> None:
    stops.require_going(draft, parent)
    require(not parent.is_claimed, Refusal.AWAITING_VERDICT, f"{parent.name} is being verified")
    most = parent.budget.children or 0
    require(parent.children < most, Refusal.TOO_MANY_CHILDREN, f"a task may have {most}")
    depth, deepest = len(list(lineage(draft.session, parent))), parent.budget.depth or 0
    require(depth <= deepest, Refusal.NESTED_TOO_DEEP, f"children may nest {deepest} deep")
