"""An owner's partition on Kafka, with its file. Whatever blocks is done on a thread."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Container, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing, suppress
from typing import Any, TypeVar

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from remit.kernel.partition.ledger import Position
from remit.schemas.envelopes import Record
from remit.streams import log
from remit.streams.decider.ports import Batches, CommittedStore, PartitionLog, Rules
from remit.streams.decider.sealing import sealing
from remit.streams.decider.snapshot_taker import Snapshotter
from remit.streams.decider.snapshots import Snapshots
from remit.streams.decider.sqlite_store import SqliteStore, file_of
from remit.streams.instrumentation import vitals
from remit.streams.kafka import clients
from remit.streams.pardons import PardonedHashes
from remit.streams.settings import Settings

T = TypeVar("T")

_TIMEOUT_S = 15
_POLL_S = 0.25
_ANSWER_S = 2
_COMMANDS_PER_POLL = 500


class KafkaPartitions:
    def __init__(self, settings: Settings, events_id: str, rules: Rules) -> None:
        self._settings, self._events_id, self._rules = settings, events_id, rules
        self._damaged: set[int] = set()  # a partition's snapshots are copies of its damaged file
        self._admin = clients.admin(settings)

    @asynccontextmanager
    async def fence(self, number: int) -> AsyncIterator[PartitionLog]:
        """Become the partition's only writer. That aborts its last owner's open transaction."""
        settings, rules = self._settings, self._rules
        await rules.fresh()  # or a snapshot under a retired secret would pass
        snapshots = Snapshots(settings, self._events_id, number, lambda: rules.last.secret)
        async with AsyncExitStack() as stack:
            writer, opener = stack.enter_context(_Thread()), stack.enter_context(_Thread())
            producer = clients.producer(settings, f"{settings.namespace}.decider.{number}")
            stack.callback(producer.purge)
            fenced = asyncio.ensure_future(writer.run(producer.init_transactions, _TIMEOUT_S))
            stack.callback(fenced.cancel)
            path = file_of(settings.home, self._events_id, number)
            store = stack.enter_context(closing(await opener.run(SqliteStore, path)))
            if number not in self._damaged:
                await opener.run(snapshots.load_into, store)
            await fenced
            partition = _KafkaLog(settings, number, producer, self._admin, writer, store, snapshots)
            await opener.run(partition.find_ends)
            opener.shutdown(wait=False)
            stack.callback(partition.snapshotter.close)
            await stack.enter_async_context(sealing(settings, number, partition.sealable, rules))
            try:
                yield partition
                if partition.is_committed:
                    store.flush()
            except sqlite3.DatabaseError:
                store.discard()
                self._damaged.add(number)
                raise


class _Thread(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__(1, thread_name_prefix="kafka")

    def __exit__(self, *_: object) -> None:
        self.shutdown(wait=False)

    async def run(self, work: Callable[..., T], *args: Any) -> T:
        with clients.as_connection_errors():
            return await asyncio.get_running_loop().run_in_executor(self, work, *args)


class _KafkaLog:
    def __init__(
        self,
        settings: Settings,
        number: int,
        producer: Producer,
        admin: AdminClient,
        writer: _Thread,
        store: SqliteStore,
        snapshots: Snapshots,
    ) -> None:
        self._settings, self._number, self._producer = settings, number, producer
        self._admin, self._writer, self._events = admin, writer, settings.topic("events")
        self.store: CommittedStore = store
        self._file, self.snapshotter = (
            store,
            Snapshotter(snapshots, store, settings.snapshot_every_s),
        )
        self.pardoned: Container[bytes] = PardonedHashes(settings)
        self.end = self.commands_end = 0
        self.is_committed, self._is_serving = True, False

    def find_ends(self) -> None:
        settings, number = self._settings, self._number
        self.end = log.ends(settings, "events", [number])[number]
        self.commands_end = log.ends(settings, "commands", [number])[number]

    async def find_end(self) -> int:
        where = TopicPartition(self._events, self._number)
        with clients.as_connection_errors():
            self._admin.poll(0)  # or its log lines would pile up
            asked = self._admin.list_offsets(
                {where: OffsetSpec.latest()},  # type: ignore[no-untyped-call]
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=_TIMEOUT_S,
            )
            return int((await asyncio.wrap_future(asked[where])).offset)

    def sealable(self) -> Position | None:
        return self.store.position if self._is_serving else None

    def read(self, start: int, stop: int, *, committed: bool) -> Batches:
        starts, stops = {self._number: start}, {self._number: stop}
        return _aside(log.read(self._settings, "events", starts, stops, committed=committed))

    async def commands(self, start: int) -> Batches:
        with vitals.expected(f"partition {self._number} has not read its commands") as beat:
            async with aclosing(_aside(self._commands(start, beat))) as batches:
                async for records in batches:
                    yield records

    async def append(self, records: list[Record]) -> int:
        return await self._writer.run(self._append, records)

    async def commit(self) -> None:
        await self._writer.run(self._producer.commit_transaction, _TIMEOUT_S)
        self.is_committed = True

    def rest(self) -> None:
        self._is_serving = True
        self._file.flush_if_due()
        self.snapshotter.consider()

    def _commands(
        self, start: int, beat: Callable[[], None]
    ) -> Generator[list[Record], None, None]:
        """If this connection was cut, so may the producer's have been, which cannot be asked."""
        where = TopicPartition(self._settings.topic("commands"), self._number, start)
        with closing(clients.consumer(self._settings, enable_partition_eof=True)) as consumer:
            consumer.assign([where])
            heard_s, misses, read_to = time.monotonic(), 0, start
            while True:
                records = log.take(consumer, _POLL_S, _COMMANDS_PER_POLL)
                read_to = records[-1].offset + 1 if records else read_to
                # A producer's transaction leaves offsets at the end that hold no command.
                if read_to < self.commands_end <= consumer.position([where])[0].offset:
                    self.commands_end = read_to
                quiet_s = time.monotonic() - heard_s
                if records or (quiet_s > vitals.ASK_EVERY_S and _answers(consumer, where)):
                    heard_s, misses = time.monotonic(), 0
                    beat()
                elif quiet_s > vitals.STALLED_S and (misses := misses + 1) > 1:
                    raise ConnectionError("its connection to Kafka has gone silent")
                yield records

    def _append(self, records: list[Record]) -> int:
        fates: list[KafkaError | int | None] = []

        def delivered(error: KafkaError | None, message: Message) -> None:
            fates.append(error or message.offset())

        if self.is_committed:
            self.is_committed = False
            self._producer.begin_transaction()
        for record in records[:-1]:
            produce(self._producer, self._events, record)
        produce(self._producer, self._events, records[-1], on_delivery=delivered)
        try:
            self._producer.flush(_TIMEOUT_S)
        except SystemError as error:  # how it reports being fenced while it calls `delivered`
            raise error.__cause__ or error from None
        landed = fates[0] if fates else KafkaError(KafkaError._TIMED_OUT)
        if not isinstance(landed, int):
            raise KafkaException(landed)
        return landed


class KafkaRelay:
    def __init__(self, settings: Settings) -> None:
        self.producer = clients.producer(settings)
        self._commands, self._outbox = settings.topic("commands"), settings.topic("outbox")

    def command(self, record: Record) -> None:
        with suppress(BufferError):
            produce(self.producer, self._commands, record)

    def order(self, record: Record) -> None:
        with suppress(BufferError):
            produce(self.producer, self._outbox, record)


def _answers(consumer: Consumer, where: TopicPartition) -> bool:
    with suppress(KafkaException):
        return consumer.get_watermark_offsets(where, timeout=_ANSWER_S) is not None
    return False


def produce(producer: Producer, topic: str, record: Record, **more: Any) -> None:
    headers: Any = record.headers()
    producer.produce(topic, record.value, record.key, record.partition, headers=headers, **more)


async def _aside(batches: Generator[list[Record], None, None]) -> Batches:
    with _Thread() as thread:
        try:
            while (records := await thread.run(next, batches, None)) is not None:
                yield records
        finally:
            thread.submit(batches.close)
