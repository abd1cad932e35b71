"""What a restored log must be told: the old cluster may have gone on after the export."""

from typing import ClassVar

from remit.schemas.model import Event, Intent, Name, schema


@schema(660)
class Suspect(Intent, frozen=True):
    """From a restore: an unsent write may have been sent elsewhere, since this time."""

    outlives_expiry: ClassVar[bool] = True

    key: Name
    since_ms: int


@schema(661)
class Suspected(Event, frozen=True):
    """The operation's next attempt stands for the one made elsewhere, and goes to no worker."""

    key: str
    since_ms: int
