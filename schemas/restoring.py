"""What a restored log must be told: the old cluster may have gone on after the export."""

from typing import ClassVar

from remit.schemas.model import Event, Intent, Name


class Suspect(Intent, frozen=True):
    """From a restore: an unsent write may have been sent elsewhere, since this time."""

    outlives_expiry: ClassVar[bool] = True

    key: Name
    since_ms: int


class Suspected(Event, frozen=True):
    """The operation's next attempt stands for the one made elsewhere, and goes to no worker."""

    key: str
    since_ms: int
