"""Commands and events about a task's user: the human on whose behalf its agent acts."""

from remit.schemas.model import Event, Intent, Name, schema


@schema(870, since=2)
class Delegate(Intent, frozen=True):
    """A human lets an agent act for them in one task, and in that task's children."""

    agent: Name
    task: Name


@schema(871, since=2)
class Undelegate(Intent, frozen=True):
    """The human who delegated to a task, or an operator, takes that back."""

    agent: Name
    task: Name


@schema(872, since=2)
class Delegated(Event, frozen=True):
    """The task acts for the human `by`, which is verified while their key `grant` is live."""

    agent: str
    task: str
    by: str
    grant: str


@schema(873, since=2)
class Undelegated(Event, frozen=True):
    """The delegation verifies nothing from here on."""

    agent: str
    task: str
    by: str


@schema(874, since=2)
class UserChecked(Event, frozen=True):
    """Which key now vouches for an operation's `on_behalf_of`. Until the first of these, none does.

    It is the key of a human who delegated, or an agent's key whose grant lists the name.
    """

    key: str
    verified_by: str | None
