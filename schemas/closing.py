"""Commands and events that close a session for good."""

from remit.schemas.model import Event, Intent, schema


@schema(111, since=2)
class CloseSession(Intent, frozen=True):
    """An operator closes a session that has no open work."""


@schema(112, since=2)
class SessionClosed(Event, frozen=True):
    """It takes no new work, ever. A late word about one of its writes is still recorded."""

    by: str


@schema(113, since=2)
class ClosingScheduled(Event, frozen=True):
    """When to see whether the session has been idle long enough to close."""

    active_ms: int
    due_ms: int | None


@schema(114, since=2)
class ExpireSession(Intent, frozen=True):
    """The archiver says that a closed session's retention period has ended."""


@schema(115, since=2)
class SessionExpired(Event, frozen=True):
    """Retention may delete the session, so a late word about one of its writes is now refused."""
