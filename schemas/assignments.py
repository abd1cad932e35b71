"""Standing duties, and the handlers that workers run so that no process has to wait."""

from typing import Annotated

import msgspec

from remit.schemas.budgets import Budget
from remit.schemas.envelopes import Payload
from remit.schemas.model import Count, Event, Intent, Model, Name, Since, schema


@schema(427)
class Assign(Intent, frozen=True, kw_only=True):
    """A human gives an agent a duty: once, or on a cron `schedule`, from `start_ms`.

    With no `time_zone`, the schedule is in the app's.
    """

    agent: Name
    name: Name
    schedule: Name | None = None
    start_ms: Annotated[int, msgspec.Meta(ge=0, le=10**14)] | None = None
    input: Payload | None = None
    budget: Budget | None = None
    key_id: Name | None = None
    time_zone: Annotated[Name | None, Since(2)] = None


@schema(428)
class Unassign(Intent, frozen=True):
    """A human ends a duty. A task that it has begun goes on."""

    agent: Name
    name: Name


@schema(429)
class Suspend(Intent, frozen=True):
    """A run leaves its task to the handler. `awaited` are operations that it last saw open."""

    task: Name
    run: int
    awaited: Annotated[tuple[Name, ...], msgspec.Meta(max_length=64)] = ()


@schema(430)
class ReportHandlerError(Intent, frozen=True):
    """A handler raised or timed out. With no `error`, its worker is only shutting down."""

    agent: Name
    task: Name
    round: Count
    error: Payload | None


@schema(451)
class HandlerCall(Model, frozen=True):
    """The brief of a `handle` order. Only the first run to name its `round` is started."""

    handler: str
    round: int


@schema(431)
class Assigned(Event, frozen=True, kw_only=True):
    """A duty, in place of any earlier one of that name. `budget` overrides the app's."""

    agent: str
    name: str
    by: str
    schedule: str | None
    input: Payload | None
    budget: Budget | None
    due_ms: int
    time_zone: Annotated[str, Since(2)] = "UTC"


@schema(432)
class Unassigned(Event, frozen=True):
    """A duty has ended."""

    agent: str
    name: str
    by: str


@schema(433)
class AssignmentDue(Event, frozen=True, kw_only=True):
    """A duty opens `task`, unless that is `skipped`. It is next due at `due_ms`, if ever."""

    agent: str
    name: str
    task: str
    skipped: str | None
    due_ms: int | None


@schema(434)
class TaskSuspended(Event, frozen=True):
    """No process has the task. Its handler is run at once, or when what it waits for ends."""

    agent: str
    task: str
    at_once: bool


@schema(435)
class HandlerOrdered(Event, frozen=True):
    """A worker is asked to run the handler."""

    agent: str
    task: str
    due_ms: int


@schema(436)
class HandlerStarted(Event, frozen=True):
    """The run that has just begun is the handler's, until `due_ms` at the latest."""

    agent: str
    task: str
    due_ms: int


@schema(437)
class HandlerFailed(Event, frozen=True):
    """The handler's run came to nothing, and another follows. Only an `error` counts."""

    agent: str
    task: str
    error: Payload | None
    due_ms: int


@schema(438)
class HandlerDismissed(Event, frozen=True):
    """Some other process has started a run, so the handler is no longer called for."""

    agent: str
    task: str
