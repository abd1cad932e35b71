"""The rows that a task keeps beside its own, most of them under the same key."""

from collections.abc import Iterator
from typing import ClassVar

from remit.kernel.state.rows import Task, row_key
from remit.kernel.state.session import Row, Session
from remit.schemas.assignments import Assigned
from remit.schemas.budgets import Spend
from remit.schemas.envelopes import Payload

LONGEST_CYCLE = 4
CLAIMING = "complete"  # stands for the call, where failed claims are counted


class Earmark(Row, frozen=True, kw_only=True):
    """What was reserved for a journal entry that is still being made."""

    amount: Spend


class Waiver(Row, frozen=True, kw_only=True):
    """A human has seen this question or this doubtful call, and let the task go on."""

    note: Payload | None = None


class RecentCalls(Row, frozen=True, kw_only=True):
    """The task's last few calls, for detecting a loop."""

    calls: tuple[str, ...] = ()  # the newest first
    streaks: tuple[int, ...] = ()  # at n, how many in a row matched the call n + 1 before
    results: tuple[tuple[str, bytes], ...] = ()  # what the last few reads gave

    def streaks_after(self, call: str) -> tuple[int, ...]:
        pairs = zip(self.calls, (*self.streaks, 0), strict=False)
        return tuple(streak + 1 if call == earlier else 0 for earlier, streak in pairs)


class RefusalCount(Row, frozen=True, kw_only=True):
    """How often one call has been refused since the task last wrote or was extended."""

    count: int
    era: str  # changes with each write and each stop, which resets the count


class Verifying(Row, frozen=True, kw_only=True):
    """A claim that waits for its verdict."""

    claim: int
    verifier: str
    summary: Payload
    state: Payload | None = None
    base_version: int
    run: int
    tries: int = 0
    errors: int = 0

    @property
    def awaits_worker(self) -> bool:
        return True


class HandlerRun(Row, frozen=True, kw_only=True):
    """The task's handler is wanted, or is running."""

    kind: ClassVar[str] = "Summons"
    round: int
    tries: int = 0
    failures: int = 0
    has_started: bool = False

    @property
    def awaits_worker(self) -> bool:
        return self.tries > 0 and not self.has_started


class Assignment(Row, frozen=True, kw_only=True):
    """Opens a task for an agent, once or on a schedule. Its timer is the next opening."""

    terms: Assigned
    last_task: str | None = None


class AgentState(Row, frozen=True, kw_only=True):
    """What an agent has committed in this session."""

    version: int = 0
    value: Payload | None = None


def task_of(session: Session, agent: str, name: str) -> Task:
    return session.get(Task, row_key(agent, name))


def lineage(session: Session, task: Task) -> Iterator[Task]:
    """The task, then its ancestors. The cap on depth keeps them few."""
    yield task
    while task.parent:
        yield (task := session.get(Task, task.parent))


def top_of(session: Session, task: Task) -> Task:
    """The task whose process or handler runs this one."""
    return next(each for each in lineage(session, task) if each.is_top)


def extensions_above(session: Session, task: Task) -> int:
    _, *ancestors = lineage(session, task)
    return sum(each.stops - bool(each.stopped) for each in ancestors)


def is_ended(session: Session, task: Task) -> bool:
    """Whether it or an ancestor has been ended. In a large tree its own end comes later."""
    return any(each.ended for each in lineage(session, task))


def state_of(session: Session, agent: str) -> AgentState:
    return session.find(AgentState, agent) or AgentState(key=agent)


def call_id(tool: str, fingerprint: bytes) -> str:
    return f"{tool} {fingerprint[:8].hex()}"


def refusal_count(session: Session, task: Task, call: str) -> RefusalCount:
    key, era = row_key(task.key, call), f"{task.stops} {task.last_write}"
    row = session.find(RefusalCount, key)
    return row if row and row.era == era else RefusalCount(key=key, count=0, era=era)
