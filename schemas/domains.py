"""What the kernel itself records of an app's domain."""

from remit.schemas.envelopes import Payload
from remit.schemas.model import Event, schema


@schema(600)
class DomainAdvanced(Event, frozen=True, kw_only=True):
    """A domain's state after the app's events in this decision. `sequence` counts its events.

    Replay takes the state from here, so it needs neither the app's code nor an erasure key.
    """

    key: str
    domain: str
    sequence: int
    state: Payload
    state_version: int
