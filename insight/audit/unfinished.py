"""Which operations have not ended, from decisions alone."""

from typing import NamedTuple

from remit.insight.audit.invariants import ENDINGS
from remit.schemas.model import Event
from remit.schemas.operations import Proposed


class Open(NamedTuple):
    session: str
    key: str
    tool: str
    step: str
    is_read: bool

    def __str__(self) -> str:
        return f"{self.key[:8]} {self.tool} ({self.session}, step {self.step})"


class Unfinished(dict[str, Open]):
    def follow(self, session: str, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Proposed):
                is_read = event.safety == "read"
                self[event.key] = Open(session, event.key, event.tool, event.name, is_read)
            elif isinstance(event, ENDINGS):
                self.pop(event.key, None)
