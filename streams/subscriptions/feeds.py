"""Where a subscription's records come from: the events topic, on Kafka or in memory."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from typing import NamedTuple
from weakref import WeakKeyDictionary

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError

from remit.kernel.memory import MemoryLog
from remit.schemas.envelopes import Record
from remit.streams.kafka import clients
from remit.streams.link.kafka_bus import fetched
from remit.streams.log import Archive, LostRecords, beginnings, ends
from remit.streams.settings import Settings
from remit.streams.subscriptions import frugal, groups
from remit.streams.subscriptions.backlog import Backlog

_log = logging.getLogger("remit.subscriber")

PAUSE_S = 1.0
COMMIT_EVERY_S = 1.0


class Start(NamedTuple):
    """Where to begin without a group's own place: at `offsets`, or a time, or else the end."""

    partitions: Collection[int]
    offsets: Mapping[int, int] | None = None
    time_ms: int | None = None
    is_frugal: bool = False  # only with no group


class Feed(NamedTuple):
    """A record counts as handled when the next is asked for. None marks a pause."""

    offsets: Mapping[int, int]
    records: AsyncIterator[Record | None]


@asynccontextmanager
async def kafka_feed(
    settings: Settings, group: str | None, start: Start, on_jump: Callable[[], None]
) -> AsyncIterator[Feed]:
    """`on_jump` is told whenever the next records may not follow on from the last."""
    topic = settings.topic("events")
    config = {
        "group_id": group and groups.group_id(settings, group),
        "session_timeout_ms": clients.SESSION_TIMEOUT_MS,
        "heartbeat_interval_ms": clients.HEARTBEAT_MS,
        **(frugal.CONFIG if start.is_frugal else {}),
    }
    partitions = [TopicPartition(topic, number) for number in start.partitions]
    async with AsyncExitStack() as stack:
        reader = await stack.enter_async_context(clients.async_consumer(settings, **config))
        reader.assign(partitions)
        offsets = await _locate(settings, reader, partitions, start)
        for where, offset in offsets.items():
            reader.seek(where, offset)
        if group is not None:
            groups.keep_commits(reader)
            await groups.begin(settings, group, reader, offsets)
            await stack.aclose()  # aiokafka can hang on closing a reader that has changed its mode
            reader = await stack.enter_async_context(clients.async_consumer(settings, **config))
            groups.keep_commits(reader)
        source = frugal.Reader(reader) if start.is_frugal else reader
        member = _Member(source, Backlog(settings, reader), on_jump, commits=group is not None)
        stack.push_async_callback(member.commit)
        if group is not None:
            reader.subscribe([topic], listener=member)
        await asyncio.sleep(0)  # closed before its tasks have begun, it raises CancelledError
        yield Feed({at.partition: offset for at, offset in offsets.items()}, member.records())


async def _locate(
    settings: Settings, reader: AIOKafkaConsumer, partitions: list[TopicPartition], start: Start
) -> dict[TopicPartition, int]:
    if start.offsets is not None:
        return {where: start.offsets[where.partition] for where in partitions}
    now = await asyncio.to_thread(ends, settings, "events", list(start.partitions))
    offsets = {where: now[where.partition] for where in partitions}
    if start.time_ms is not None:
        found = await reader.offsets_for_times(dict.fromkeys(partitions, max(0, start.time_ms)))
        offsets |= {where: first.offset for where, first in found.items() if first}
        offsets |= await asyncio.to_thread(_in_the_archive, settings, partitions, start.time_ms)
    return offsets


def _in_the_archive(
    settings: Settings, partitions: list[TopicPartition], time_ms: int
) -> dict[TopicPartition, int]:
    """Asked for a time that it has trimmed, Kafka gives its own first offset."""
    lows = beginnings(settings, "events", [where.partition for where in partitions])
    archive, trimmed = Archive(settings), (it for it in partitions if lows[it.partition])
    found = {where: archive.first_since(where.partition, time_ms) for where in trimmed}
    return {where: offset for where, offset in found.items() if offset is not None}


class _Member(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self,
        reader: AIOKafkaConsumer,
        backlog: Backlog,
        on_jump: Callable[[], None],
        *,
        commits: bool,
    ) -> None:
        self._backlog = backlog
        self._reader, self._on_jump, self._commits = reader, on_jump, commits
        self._handled: dict[TopicPartition, int] = {}
        self._taken_over: list[TopicPartition] = []
        self._generation, self._committed_s = 0, time.monotonic()

    async def records(self) -> AsyncIterator[Record | None]:
        while True:
            await self._renew_places()
            batches, generation = await self._fetch(), self._generation
            for where, record in ((at, each) for at in batches for each in batches[at]):
                yield record
                if generation == self._generation:
                    self._handled[where] = record.offset + 1
                if time.monotonic() > self._committed_s + COMMIT_EVERY_S:
                    await self.commit()
                if generation != self._generation:
                    break  # the rest may now be another member's
            if not batches:
                await self.commit()
                yield None

    async def _renew_places(self) -> None:
        """Commit the offsets again with no expiry, in case another client set one."""
        while self._taken_over:
            where, generation = self._taken_over.pop(), self._generation
            offset = await self._reader.committed(where)
            if offset is not None and generation == self._generation:
                self._handled.setdefault(where, offset)

    async def _fetch(self) -> dict[TopicPartition, list[Record]]:
        try:
            if not self._backlog:
                try:
                    found = await self._reader.getmany(timeout_ms=PAUSE_S * 1000, max_records=100)
                    return {where: list(map(fetched, each)) for where, each in found.items()}
                except OffsetOutOfRangeError as error:
                    ((where, offset),) = error.args[0].items()
                    await self._backlog.fetch(where, offset)
            return await self._backlog.take(100)
        except (LostRecords, NoOffsetForPartitionError):
            raise LostRecords(
                "The events topic does not hold the place that this subscriber is to read from. "
                "Check its cursor or group, and the topic's retention with: remit doctor"
            ) from None

    async def commit(self) -> None:
        handled, self._handled, self._committed_s = self._handled, {}, time.monotonic()
        if handled and self._commits:
            try:
                await self._reader.commit(handled)
            except KafkaError as error:
                _log.warning("Some events may be delivered again: %s", error)

    async def on_partitions_revoked(self, _: Iterable[TopicPartition]) -> None:
        self._generation += 1
        self._taken_over = []
        self._backlog.drop()
        await self.commit()

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._generation += 1
        self._taken_over = list(assigned)
        self._on_jump()


_GROUPS: WeakKeyDictionary[MemoryLog, dict[str, dict[int, int]]] = WeakKeyDictionary()


@asynccontextmanager
async def memory_feed(log: MemoryLog, group: str | None, start: Start) -> AsyncIterator[Feed]:
    """A group keeps its place, but is not shared out: it has one member at a time."""
    now = {number: len(log.events[number]) for number in start.partitions}
    at = dict(start.offsets or (now if start.time_ms is None else dict.fromkeys(now, 0)))
    if group is not None:
        at = _GROUPS.setdefault(log, {}).setdefault(group, at)

    async def records() -> AsyncIterator[Record | None]:
        while True:
            for number in at:
                for record in log.events[number][at[number] :]:
                    yield record
                    at[number] = record.offset + 1
            yield None
            await asyncio.sleep(0.01)

    yield Feed(dict(at), records())
