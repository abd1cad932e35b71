"""A task stops, and a human says what becomes of it."""

from typing import Annotated, Literal

from remit.schemas.budgets import Budget, Seconds, Spend
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.model import Event, Intent, Name, Since, schema

Cause = Literal[
    "steps", "money", "tokens", "time", "loop", "confidence", "request", "verifier", "handler"
]
Ending = Literal["taken_over", "cancelled"]
Fate = Literal[Ending, "failed"]
Work = Literal["ending", "extending", "undoing"]


@schema(409)
class AskHuman(Intent, frozen=True):
    """The agent stops its own task, with a question."""

    task: Name
    run: int
    question: Payload


@schema(410)
class ExtendTask(Intent, frozen=True):
    """A human lets a stopped task go on. With `stop`, only if that is still why it is stopped."""

    agent: Name
    task: Name
    more: Spend
    more_seconds: Seconds = 0
    note: Payload | None = None
    stop: Name | None = None


@schema(411)
class EndTask(Intent, frozen=True):
    """A human takes a task from its agent for good, to finish it by hand or to drop it."""

    agent: Name
    task: Name
    how: Ending
    note: Payload | None = None
    stop: Name | None = None


@schema(412)
class TaskStopped(Event, frozen=True, kw_only=True):
    """The task takes no new step until a human answers. `stop` is this escalation's id.

    `reason` is Remit's own words. `detail` is the agent's question, the arguments of the call
    that was stopped, or a verifier's or handler's error. An extension waives `topic`.
    """

    agent: str
    task: str
    stop: str
    cause: Cause
    reason: str
    step: str | None = None
    tool: str | None = None
    detail: Payload | None = None
    topic: str | None = None
    budget: Budget
    spent: Spend
    at_ms: int
    due_ms: int
    currency: Annotated[str, Since(2)] = ""


@schema(413)
class StopReminded(Event, frozen=True):
    """A stopped task still needs a human."""

    agent: str
    task: str
    stop: str
    due_ms: int


@schema(439)
class Rebuffed(Event, frozen=True):
    """A proposal was refused before it became an operation, and counts towards a loop."""

    agent: str
    task: str
    call: str


@schema(414)
class Parked(Event, frozen=True):
    """An operation costs more than `task` has left. It is judged again after an extension."""

    key: str
    agent: str
    task: str
    reason: str


@schema(415)
class TaskExtended(Event, frozen=True, kw_only=True):
    """A human let the task go on, under this budget."""

    agent: str
    task: str
    stop: str
    by: str
    budget: Budget
    deadline_ms: int | None
    note: Payload | None


@schema(416)
class TaskEnded(Event, frozen=True, kw_only=True):
    """A human ended the task, or its agent failed it. Nothing is committed.

    What was done stays done, unless the task is a saga.
    """

    agent: str
    task: str
    stop: str | None
    how: Ending
    by: str
    note: Payload | None

    @property
    def fate(self) -> Fate:
        """A failure is stored as a cancellation by an agent, which an older reader can follow."""
        return "failed" if self.by.startswith("agent:") else self.how


@schema(417)
class HumanAnswered(Event, frozen=True):
    """A resumed run asked a question that a human has already answered."""

    agent: str
    task: str
    note: Payload | None


@schema(860, since=2)
class WorkDeferred(Event, frozen=True):
    """Work on a task goes on at `due_ms`, in a decision of its own. With no `due_ms` it is done.

    `keys` are the operations to go on from. `by` asked for the work, with the key `grant`.
    """

    agent: str
    task: str
    work: Work
    keys: tuple[str, ...] = ()
    by: str = ""
    grant: str = ""
    note: Payload | None = None
    due_ms: int | None = None


def refusal_for(stopped: TaskStopped) -> RefusalError:
    """Its detail begins with the cause and a colon, for programs to read."""
    return RefusalError(
        Refusal.TASK_STOPPED,
        f"{stopped.cause}: {stopped.task[:80]} is stopped. {stopped.reason}\nA human can answer "
        f"with: remit resolve {stopped.stop[:8]} --extend (or --take-over, or --cancel)",
    )


def refusal_for_ended(task: str, fate: Fate) -> RefusalError:
    said = "has failed" if fate == "failed" else f"was {fate.replace('_', ' ')}"
    return RefusalError(Refusal.TASK_STOPPED, f"{fate}: {task} {said}.")
