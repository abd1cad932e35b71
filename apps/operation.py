"""What a tool is told about the operation that it serves, and how it says that nothing happened."""

from dataclasses import dataclass, field

from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json, canonical

MAX_NOTE_BYTES = 4096


class Retry(RemitError):
    """Raise this when nothing happened, for certain, and a later attempt may work."""

    def __init__(self, reason: str = "", *, after: float = 0) -> None:
        super().__init__(reason)
        self.after = after


class InDoubt(RemitError):
    """The receiver may have acted, and asks to be sent nothing more for `after` seconds."""

    def __init__(self, reason: str = "", *, after: float = 0) -> None:
        super().__init__(reason)
        self.after = after


class Notes:
    """Changes to the session's notes. They go on the receipt, so only a success leaves any."""

    def __init__(self) -> None:
        self.changes: list[tuple[str, str, Json]] = []

    def set(self, name: str, value: Json) -> None:
        self._change("set", name, value)

    def set_once(self, name: str, value: Json) -> None:
        """Set a note unless the session already has it."""
        self._change("set_once", name, value)

    def add(self, name: str, member: Json) -> None:
        self._change("add", name, member)

    def discard(self, name: str, member: Json) -> None:
        self._change("discard", name, member)

    def _change(self, verb: str, name: str, value: Json) -> None:
        changes = [*self.changes, (verb, str(name), value)]
        if len(canonical(changes)) > MAX_NOTE_BYTES:
            raise RemitError(f"One receipt may carry {MAX_NOTE_BYTES:,} bytes of notes.")
        self.changes = changes


@dataclass(frozen=True, slots=True, kw_only=True)
class Operation:
    """Give `key` to the receiver as the write's reference. A fence also needs `attempt`.

    A probe's `attempt` is the one in doubt. An undo has its own key, and is told the key and the
    result of the operation that it `undoes`. If it `is_resend`, an earlier attempt may have worked.
    """

    key: str
    attempt: int
    session: str
    agent: str
    task: str
    name: str
    facts: Json = None
    is_resend: bool = True
    undoes: str | None = None
    undone_result: Json = None
    accepted_result: Json = None  # for a poll: what the tool returned, if that was recorded
    notes: Notes = field(default_factory=Notes)
