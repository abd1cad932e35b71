"""A task hands a child task to another agent, and gets its result."""

from remit.schemas.budgets import Budget
from remit.schemas.envelopes import Payload
from remit.schemas.model import Event, Intent, Name, schema
from remit.schemas.stops import Fate


@schema(717, since=2)
class HandOff(Intent, frozen=True):
    """Have the handler of `agent` do the task `child`, or learn how that has ended."""

    task: Name
    run: int
    agent: Name
    child: Name
    input: Payload
    budget: Budget | None = None


@schema(718, since=2)
class HandedOff(Event, frozen=True, kw_only=True):
    """A task of this agent's is opened as the child of another agent's task."""

    agent: str
    task: str
    parent_agent: str
    parent: str
    parent_run: int
    grant: str
    input: Payload
    fingerprint: bytes
    budget: Budget


@schema(719, since=2)
class HandedBack(Event, frozen=True, kw_only=True):
    """The parent's run is told how a task that it handed off has ended."""

    agent: str
    task: str
    fate: Fate | None
    summary: Payload | None
    verifier: str
    evidence: Payload | None
