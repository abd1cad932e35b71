"""Where a command came from, in its sender's words."""

from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from remit.schemas.envelopes import Command
from remit.schemas.errors import RemitError
from remit.schemas.model import checked_name


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What led to a task or a step. Remit stores it in the clear, and decides nothing by it.

    `at` is when that happened at its source, and `cause` names it, as a webhook's id does.
    `correlation` is an id that the work has in your other systems too.
    """

    at: datetime | None = None
    cause: str | None = None
    correlation: str | None = None

    def __post_init__(self) -> None:
        is_a_moment = isinstance(self.at, datetime) and self.at.utcoffset() is not None
        if not (self.at is None or (is_a_moment and 1970 <= self.at.year < 9999)):
            raise RemitError("An origin's `at` is a datetime with a time zone, from 1970 on.")
        for what in ("cause", "correlation"):
            if (name := getattr(self, what)) is not None:
                checked_name(name, what)

    def stamped_on(self, command: Command) -> Command:
        return replace(
            command,
            source_ms=round(self.at.timestamp() * 1000) if self.at else command.source_ms,
            causation=self.cause,
            correlation=self.correlation or command.correlation,
        )
