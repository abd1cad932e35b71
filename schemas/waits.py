"""Operations that policy permits, but not yet."""

from remit.schemas.envelopes import Payload
from remit.schemas.model import Event, schema


@schema(950, since=2)
class Deferred(Event, frozen=True, kw_only=True):
    """A rule marked `@wait` stops the operation for now. Its approvals are kept."""

    key: str
    rule: str
    reason: Payload
    policy_version: str
    until_ms: int | None
    due_ms: int
