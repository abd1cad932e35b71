"""Long messages beside a connection's commands, in parts that are each acknowledged.

So a payload of many megabytes never fills the connection, or holds up a command for long.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from remit.schemas.payloads import MAX_BYTES
from remit.streams.direct.frames import Part
from remit.streams.direct.sockets import Channel

PART_BYTES = 512 << 10
MAX_LINES = 16  # open at once, on one connection
_MAX_MESSAGE_BYTES = MAX_BYTES + PART_BYTES


class Line:
    """One request and its reply. It raises `ConnectionError` once the connection has ended."""

    def __init__(self, channel: Channel[Any], number: int) -> None:
        self._channel, self._number = channel, number
        self.inbox = asyncio.Queue[Part | None]()

    async def say(self, message: bytes) -> None:
        for start in range(0, len(message), PART_BYTES):
            is_last = (end := start + PART_BYTES) >= len(message)
            self._channel.send(Part(self._number, message[start:end], is_last))
            if not is_last:
                await self._next()

    async def hear(self, make_room: Callable[[], Awaitable[None]] | None = None) -> bytearray:
        """`make_room` is awaited before a second part is let in."""
        part = await self._next()
        message = bytearray(part.data)
        if make_room and not part.is_last:
            await make_room()
        while not part.is_last:
            self._channel.send(Part(self._number, b"", is_last=False))
            message += (part := await self._next()).data
            if len(message) > _MAX_MESSAGE_BYTES:
                self._channel.cut()
                raise ConnectionError("the message is too long")
        return message

    async def _next(self) -> Part:
        if part := await self.inbox.get():
            return part
        raise ConnectionError("the connection ended")


class Lines:
    """Those of one connection."""

    def __init__(self, channel: Channel[Any]) -> None:
        self._channel = channel
        self._open: dict[int, Line] = {}

    def __len__(self) -> int:
        return len(self._open)

    @contextmanager
    def open(self, number: int) -> Iterator[Line]:
        line = self._open[number] = Line(self._channel, number)
        try:
            yield line
        finally:
            del self._open[number]

    def take(self, part: Part) -> bool:
        """False if its line is not open. Whoever does not wait to be acknowledged is cut off."""
        if (line := self._open.get(part.line)) is None:
            return False
        if line.inbox.empty() and len(part.data) <= PART_BYTES:
            line.inbox.put_nowait(part)
        else:
            self._channel.cut()
        return True

    def close(self) -> None:
        for line in self._open.values():
            line.inbox.put_nowait(None)
