"""Reading an app's own events back from the log."""

from collections.abc import Callable, Iterable
from typing import Any

from remit.apps.domains import Domain
from remit.apps.versions import Versioned
from remit.schemas.codec import decode
from remit.schemas.envelopes import Message, Payload
from remit.schemas.errors import Refusal, RemitError, suppress_refusal
from remit.schemas.hashing import Json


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
        with suppress_refusal(Refusal.PAYLOAD_ERASED):
            event: object = stored.load(message.version, opener(decode(message.body, Payload)))
            return event
        return None
