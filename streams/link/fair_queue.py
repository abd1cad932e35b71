"""A queue for each sender, so that whoever floods waits behind their own work alone."""

import asyncio
from collections.abc import AsyncIterator, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass


@dataclass(slots=True)
class _Lane:
    places: asyncio.Semaphore
    length: int = 0


class Lanes:
    """Each lets `width` through at once, in order of arrival. An empty one takes no memory."""

    def __init__(self, width: int) -> None:
        self._width = width
        self._lanes: dict[Hashable, _Lane] = {}

    def length(self, name: Hashable) -> int:
        """Those that were let through, and those that wait."""
        return self._lanes[name].length if name in self._lanes else 0

    @asynccontextmanager
    async def through(self, name: Hashable) -> AsyncIterator[None]:
        if (lane := self._lanes.get(name)) is None:
            lane = self._lanes[name] = _Lane(asyncio.Semaphore(self._width))
        lane.length += 1
        try:
            async with lane.places:
                yield
        finally:
            lane.length -= 1
            if not lane.length:
                del self._lanes[name]
