"""The commands that wait for a partition's next turn, from the topic and from direct callers."""

import asyncio
from collections import deque
from functools import partial

from remit.kernel.partition.ports import Clock
from remit.kernel.partition.turns import Batch, Lane, lane_of
from remit.schemas.envelopes import Record

_FULL_BYTES = 8 << 20
_EACH_BYTES = 1024  # so that small commands fill it too


class CommandQueue:
    """A lane whose first command waits for a lookup is parked, and the others go on."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.ready: deque[Record] = deque()
        self._parked: dict[Lane, list[Record]] = {}
        self._bytes = 0
        self._has_room = asyncio.Event()
        self._has_room.set()
        self._sleeper: asyncio.Future[None] | None = None

    @property
    def holds_up_the_topic(self) -> bool:
        return None in self._parked

    def put(self, record: Record) -> None:
        record = record._replace(appended_ms=self._clock())
        self._parked.get(lane_of(record), self.ready).append(record)
        self._count([record], +1)
        self.wake()

    async def room(self) -> None:
        """Whoever puts commands waits here, so that the rest wait in Kafka or in a socket."""
        await self._has_room.wait()

    def take(self, most: int) -> list[Record]:
        records = [self.ready.popleft() for _ in range(min(most, len(self.ready)))]
        self._count(records, -1)
        return records

    def put_back(self, batch: Batch) -> None:
        self.ready.extendleft(reversed(batch.unread))
        self._count(batch.unread, +1)
        if batch.lookups:
            self._parked |= {lane: [] for lane in batch.lookups}
            waiting, self.ready = self.ready, deque()
            for record in waiting:
                self._parked.get(lane_of(record), self.ready).append(record)
            for lane, fetching in batch.lookups.items():
                fetching.add_done_callback(partial(self._resume, lane))

    async def sleep(self, wait_s: float) -> None:
        """Until a command is ready, at the most. Other partitions get a turn in any case."""
        if self.ready or wait_s <= 0:
            return await asyncio.sleep(0)
        loop = asyncio.get_running_loop()
        self._sleeper, alarm = loop.create_future(), loop.call_later(max(wait_s, 0.001), self.wake)
        try:
            await self._sleeper
        finally:
            alarm.cancel()

    def wake(self) -> None:
        if self._sleeper and not self._sleeper.done():
            self._sleeper.set_result(None)

    def close(self) -> None:
        self._has_room.set()

    def _resume(self, lane: Lane, _: object) -> None:
        self.ready.extendleft(reversed(self._parked.pop(lane)))
        self.wake()

    def _count(self, records: list[Record], sign: int) -> None:
        for record in records:
            self._bytes += sign * (len(record.value) + _EACH_BYTES)
        if self._bytes < _FULL_BYTES:
            self._has_room.set()
        else:
            self._has_room.clear()
