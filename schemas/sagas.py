"""A task that fails, and a saga: a task whose writes are then undone."""

from remit.schemas.envelopes import Payload
from remit.schemas.model import Event, Intent, Name, schema


@schema(710, since=2)
class DeclareSaga(Intent, frozen=True):
    """If the task fails or is cancelled, its writes and its children's are to be undone."""

    task: Name
    run: int


@schema(711, since=2)
class FailTask(Intent, frozen=True):
    """The agent gives its task up, for good."""

    task: Name
    run: int
    reason: Payload


@schema(712, since=2)
class SagaDeclared(Event, frozen=True):
    """If the task fails or is cancelled, its writes and its children's will be undone."""

    agent: str
    task: str


@schema(713, since=2)
class SagaBegan(Event, frozen=True):
    """The task has failed or is cancelled. Its writes are undone once none is left open."""

    agent: str
    task: str
    by: str
    grant: str


@schema(714, since=2)
class SagaAdvanced(Event, frozen=True):
    """The saga has gone back through the writes, from `latest` as far as `at`."""

    agent: str
    task: str
    latest: str | None
    at: str | None
    due_ms: int | None = None


@schema(715, since=2)
class UndoSkipped(Event, frozen=True):
    """A saga passed over this write, which stands, because its tool has no undo."""

    key: str


@schema(716, since=2)
class SagaEnded(Event, frozen=True):
    """Each write that has an undo is undone, unless the saga is `stuck_at` one of them.

    It goes on if an operator then undoes that write, or if word of another write comes late.
    """

    agent: str
    task: str
    stuck_at: str | None


@schema(720, since=2)
class LeftStanding(Event, frozen=True):
    """An operator has dealt with a write that has no undo, or whose undo failed.

    A saga that was stuck at that write goes on to the earlier ones.
    """

    key: str
    by: str
    note: Payload | None
