"""Commands and events about tasks, their runs and their journals."""

from msgspec import field

from remit.schemas.budgets import Budget, Labels, Spend
from remit.schemas.envelopes import Payload
from remit.schemas.model import Event, Intent, Name, schema


@schema(400)
class StartRun(Intent, frozen=True):
    """Begin or resume a task. With `key_id`, a new session keeps its payloads encrypted.

    `budget` can only tighten the app's, and only on the task's first run. A handler's run
    names the `round` of its order.
    """

    task: Name
    key_id: Name | None = None
    budget: Budget | None = None
    labels: Labels = field(default_factory=dict)
    parent: Name | None = None
    parent_run: int = 0
    round: int = 0


@schema(401)
class Recall(Intent, frozen=True):
    """Ask whether the task's journal has an entry, and if not, `reserve` what making it may use."""

    task: Name
    run: int
    name: Name
    reserve: Spend | None = None


@schema(402)
class Journal(Intent, frozen=True):
    """Keep a value that cannot be made again. The first one under a name stands."""

    task: Name
    run: int
    name: Name
    value: Payload
    used: Spend | None = None
    labels: Labels = field(default_factory=dict)
    untrusted: bool = False
    snapshot: Name | None = None


@schema(403)
class Complete(Intent, frozen=True):
    """The agent claims that the task is done, and proposes its own new `state`."""

    task: Name
    run: int
    summary: Payload
    state: Payload | None = None


@schema(404)
class SessionOpened(Event, frozen=True):
    """The first agent in a session owns it."""

    owner: str
    key_id: str | None


@schema(405)
class RunStarted(Event, frozen=True):
    """A new try at a task. Commands from earlier runs are refused from here on.

    With no `budget` the default one holds. `committed` and `snapshot` are the checkpoint that it
    resumes from, and `state` is the agent's as last committed.
    """

    agent: str
    task: str
    run: int
    on_behalf_of: str | None
    key_id: str | None
    labels: dict[str, str] = field(default_factory=dict)
    parent: str | None = None
    budget: Budget | None = None
    deadline_ms: int | None = None
    spent: Spend | None = None
    committed: int = 0
    snapshot: str | None = None
    state: Payload | None = None
    state_version: int = 0
    input: Payload | None = None


@schema(425)
class Earmarked(Event, frozen=True):
    """This much of the budget counts as spent, until the journal entry says what was."""

    agent: str
    task: str
    name: str
    amount: Spend


@schema(406)
class Journalled(Event, frozen=True):
    """A new entry in the task's journal. What it `used` takes the place of what was `reserved`."""

    agent: str
    task: str
    name: str
    value: Payload
    reserved: Spend | None = None
    used: Spend | None = None
    labels: dict[str, str] = field(default_factory=dict)
    untrusted: bool = False


@schema(426)
class Checkpointed(Event, frozen=True):
    """The workspace's files after the step `name`, when `committed` operations had receipts."""

    agent: str
    task: str
    name: str
    committed: int
    snapshot: str


@schema(407)
class Recalled(Event, frozen=True):
    """A resumed run was given an entry from the journal."""

    agent: str
    task: str
    name: str
    value: Payload


@schema(408)
class TaskCompleted(Event, frozen=True):
    """The task is done, and takes no new operations. Its verdict may overtake a `stop`."""

    agent: str
    task: str
    run: int
    summary: Payload
    stop: str | None = None
