"""Who may send a command."""

from remit.kernel.drafting.draft import Draft
from remit.kernel.state.rows import Task, name_in, row_key
from remit.policy.control.grants import OPERATOR
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.partitions import LIMIT, RESERVED


def require_agent(draft: Draft) -> None:
    by, session = draft.by, draft.session
    require(by.is_agent, Refusal.ONLY_AGENTS_ACT, "tasks are run under an agent's key")
    require(
        not session.name.startswith(RESERVED),
        Refusal.RESERVED_SESSION,
        f"names that begin with {RESERVED} are Remit's",
    )
    if by.terms.sessions:
        allowed = by.names_session(session.name)
    else:
        allowed = session.head.owner in ("", by.name)
    require(allowed, Refusal.SESSION_NOT_GRANTED, f"{by.actor} may not act in this session")


def require_human(draft: Draft, refusal: Refusal = Refusal.ONLY_HUMANS_SUPERVISE) -> None:
    by = draft.by
    require(by.is_human, refusal)
    require(
        by.supervises(draft.session.name),
        Refusal.SESSION_NOT_GRANTED,
        f"{by.actor} may not act in this session",
    )


def require_operator(draft: Draft) -> None:
    require_human(draft)
    require(
        draft.by.has_role(OPERATOR),
        Refusal.ROLE_NOT_GRANTED,
        f"{draft.by.actor} is not an {OPERATOR}",
    )


def require_limit_reader(draft: Draft) -> None:
    """In a limit's session: an agent that could draw on the limit, or a human who may see it."""
    by, session = draft.by, draft.session.name
    if not by.is_agent:
        require_human(draft)
        return
    tools = (tool for name, tool in draft.control.manifest.tools.items() if by.may_call(name))
    limits = (limit for tool in tools if not tool.is_undo for limit in tool.spec.limits)
    unscoped = session.rpartition("/")[0]  # with `by`, each value has a session of its own
    stored = draft.control.lineage.stored
    require(
        any(LIMIT + stored("limit", it.name) == (unscoped if it.by else session) for it in limits),
        Refusal.SESSION_NOT_GRANTED,
        f"no tool of {by.key_id} draws on this limit",
    )


def require_worker(draft: Draft) -> None:
    require(draft.by.is_worker, Refusal.ONLY_WORKERS_REPORT)


def require_decider(draft: Draft) -> None:
    require(draft.by.is_decider, Refusal.ONLY_THE_DECIDER)


def running_task(draft: Draft, name: str, run: int) -> Task:
    """The sender's own task, provided that `run` is still its latest."""
    require_agent(draft)
    task = draft.session.find(Task, row_key(draft.by.name, name))
    if task is None:
        raise RefusalError(Refusal.UNKNOWN_TASK, f"{draft.by.actor} has started no task {name}")
    require(run == task.run, Refusal.RUN_FENCED, f"run {task.run} of {name} has taken over")
    if task.parent and not task.handed_off:
        running_task(draft, name_in(task.parent), task.parent_run)
    return task
