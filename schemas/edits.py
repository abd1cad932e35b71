"""A human's edit of a pending call: trying it first, and taking it back if it cannot go ahead."""

from remit.schemas.envelopes import Payload
from remit.schemas.model import Event, schema


@schema(902, since=2)
class EditRefused(Event, frozen=True):
    """What a worker then reported would have ended the edited call, so it has its `args` back.

    `is_edited` says whether those came from an earlier edit.
    """

    key: str
    reason: Payload
    args: Payload
    is_edited: bool
