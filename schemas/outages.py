"""What follows from a receipt may have to wait for the blob store. The receipt never does."""

from remit.schemas.envelopes import Payload
from remit.schemas.model import Event, schema


@schema(850, since=2)
class NotesPutOff(Event, frozen=True):
    """A tool's notes cannot be read yet. No call in the session is judged until they are."""

    changes: Payload
    due_ms: int


@schema(851, since=2)
class NotesCaughtUp(Event, frozen=True):
    """All that were put off are read now. A `Noted` follows if they change anything."""


@schema(852, since=2)
class UndoPutOff(Event, frozen=True):
    """The next undo of a task, after the one with this key, waits. With no time, it begins now."""

    key: str
    due_ms: int | None
