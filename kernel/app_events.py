"""An app's own events in a decision: `APP.Name`, a version, and a framed payload as the body."""

from collections.abc import Callable, Iterable
from typing import Any

from remit.kernel.domains import Domain
from remit.kernel.versions import Versioned
from remit.schemas.codec import decode, encode, pack
from remit.schemas.envelopes import Message, Payload
from remit.schemas.errors import Refusal, RefusalError, RemitError
from remit.schemas.hashing import Json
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


class AppEvents:
    """Reads an app's events back as its classes, at their latest versions."""

    def __init__(self, app: str, domains: Iterable[Domain[Any]]) -> None:
        self.types: dict[str, Versioned[Any]] = {}
        for stored in (stored for domain in domains for stored in domain.events.values()):
            stored.check()
            if self.types.setdefault(f"{app}.{stored.name}", stored) is not stored:
                raise RemitError(f"{app} has two events called {stored.name}. Give one name=...")

    def read(self, message: Message, opener: Callable[[Payload], Json]) -> object | None:
        """None for a type that the app does not have, and for an event that has been erased."""
        if (stored := self.types.get(message.type)) is None:
            return None
        try:
            data = opener(decode(message.body, Payload))
        except RefusalError as why:
            if why.code == Refusal.PAYLOAD_ERASED:
                return None
            raise
        event: object = stored.load(message.version, data)
        return event
