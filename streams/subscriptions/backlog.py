"""A subscriber's way through the part of a partition that only the archive still holds."""

import asyncio
from collections import deque

from aiokafka import AIOKafkaConsumer, TopicPartition

from remit.schemas.envelopes import Record
from remit.streams import log
from remit.streams.settings import Settings


class Backlog:
    """One segment at a time. The reader then asks Kafka for what follows, and may be sent back."""

    def __init__(self, settings: Settings, reader: AIOKafkaConsumer) -> None:
        self._reader, self._archive = reader, log.Archive(settings)
        self._where: TopicPartition | None = None
        self._records: deque[Record] = deque()

    def __bool__(self) -> bool:
        return bool(self._records)

    async def fetch(self, where: TopicPartition, offset: int) -> None:
        """For an offset that Kafka lacks. Raises `LostRecords` if it was not trimmed."""
        self._where = where
        records = await asyncio.to_thread(self._archive.following, where.partition, offset)
        if self._where is not None:  # or the partition may be another member's by now
            self._records.extend(records)
            self._reader.seek(where, records[-1].offset + 1)
            self._reader.pause(where)

    async def take(self, most: int) -> dict[TopicPartition, list[Record]]:
        if self._records:
            await self._reader.getmany(self._where)  # gives nothing, but keeps it in its group
        where, count = self._where, min(most, len(self._records))
        taken = [self._records.popleft() for _ in range(count)]
        if taken and not self._records:
            self._reader.resume(where)
        return {where: taken} if taken else {}

    def drop(self) -> None:
        self._where = None
        self._records.clear()
