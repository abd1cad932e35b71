"""Asking which personal values a call holds, before writing anything that may repeat them."""

from remit.schemas.envelopes import Payload
from remit.schemas.model import Event, Intent, Name, schema


@schema(330, since=2)
class DescribeCall(Intent, frozen=True):
    """A human or a worker asks for an operation's personal values, so as to encrypt any echo."""

    key: Name


@schema(331, since=2)
class CallDescribed(Event, frozen=True):
    """The answer to `DescribeCall`. The schema is given only if the tool marks a field."""

    args: Payload
    facts: Payload | None
    args_schema: str
