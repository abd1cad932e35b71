"""An app's own events in a decision: `APP.Name`, a version, and a framed payload as the body."""

from remit.schemas.codec import encode, pack
from remit.schemas.envelopes import Message, Payload
from remit.schemas.model import Event


class AppEvent(Event, frozen=True):
    """It has no Avro schema of its own and no fold, so to the kernel it is only news."""

    type: str
    version: int
    data: Payload


def as_stored(event: Event) -> Message:
    if isinstance(event, AppEvent):
        return Message(event.type, event.version, encode(event.data))
    return pack(event)
