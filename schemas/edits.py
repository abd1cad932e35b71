"""A human's edit of a pending call: trying it first, and taking it back if it cannot go ahead."""

from remit.schemas.envelopes import Payload
from remit.schemas.model import Event, Intent, Name, schema


@schema(900, since=2)
class RehearseEdit(Intent, frozen=True):
    """A human asks what approving with these arguments would do. It is refused if that would be."""

    key: Name
    binding: Name
    role: Name | None
    args: Payload


@schema(901, since=2)
class EditRehearsed(Event, frozen=True):
    """Policy would let the call go, or with `roles`, hold it for more. It changes nothing."""

    key: str
    rule: str
    roles: tuple[str, ...]
    role_sets: tuple[tuple[str, ...], ...]


@schema(902, since=2)
class EditRefused(Event, frozen=True):
    """What a worker then reported would have ended the edited call, so it is as it was before."""

    key: str
    reason: Payload
    args: Payload
    facts: Payload | None
    is_edited: bool
