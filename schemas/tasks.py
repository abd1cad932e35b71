"""Commands and events about tasks, their runs and their journals."""

from remit.schemas.envelopes import Payload
from remit.schemas.model import Event, Intent, Name


class StartRun(Intent, frozen=True):
    """Begin or resume a task. With `key_id`, a new session keeps its payloads encrypted."""

    task: Name
    key_id: Name | None = None


class Recall(Intent, frozen=True):
    """Ask whether the task's journal has an entry."""

    task: Name
    run: int
    name: Name


class Journal(Intent, frozen=True):
    """Keep a value that cannot be made again. The first one under a name stands."""

    task: Name
    run: int
    name: Name
    value: Payload


class Complete(Intent, frozen=True):
    """The agent claims that the task is done."""

    task: Name
    run: int
    summary: Payload


class SessionOpened(Event, frozen=True):
    """The first agent in a session owns it."""

    owner: str
    key_id: str | None


class RunStarted(Event, frozen=True):
    """A new try at a task. Commands from earlier runs are refused from here on."""

    agent: str
    task: str
    run: int
    on_behalf_of: str | None
    key_id: str | None


class Journalled(Event, frozen=True):
    """A new entry in the task's journal."""

    agent: str
    task: str
    name: str
    value: Payload


class Recalled(Event, frozen=True):
    """A resumed run was given an entry from the journal."""

    agent: str
    task: str
    name: str
    value: Payload


class TaskCompleted(Event, frozen=True):
    """The task is done, and takes no new operations."""

    agent: str
    task: str
    run: int
    summary: Payload
