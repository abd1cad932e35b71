"""The switch: the recorded step after which a namespace is written in a newer format."""

from typing import ClassVar

from remit.schemas.model import Change, Count, Event, Intent, schema

FORMAT = 2  # the newest that this release reads and writes


@schema(800, since=2)
class Switched(Change, frozen=True):
    """Every decider reads this format, so the namespace may use it from here on."""

    format: Count


@schema(802, since=2)
class FollowSwitch(Intent, frozen=True):
    """From a decider to its own partition: the control topic has switched, so record that."""

    outlives_expiry: ClassVar[bool] = True


@schema(801, since=2)
class PartitionSwitched(Event, frozen=True):
    """The partition's later decisions may need this format. An older decider stops here."""

    format: int
