"""What the roles of one process tell its monitor."""

import asyncio
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from remit.streams.instrumentation.vitals import Vitals

if TYPE_CHECKING:
    from remit.streams.decider.service import Decider


class RoleStatus:
    def __init__(self, roles: Sequence[str], stop: asyncio.Event, ready: Callable[[], None]):
        self.roles, self.stop, self._ready = roles, stop, ready
        self.starting = set(roles)
        self.vitals = {role: Vitals() for role in roles}
        self.decider: Decider | None = None

    def started(self, role: str) -> None:
        self.starting.discard(role)
        if not self.starting:
            self._ready()
