"""The client's side of Kafka, on aiokafka."""

import asyncio
import logging
import math
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Self

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import KafkaConnectionError, KafkaError, UnknownTopicOrPartitionError
from aiokafka.protocol.metadata import MetadataRequest

from remit.kernel.partition.ports import HearsAll
from remit.policy.control.state import Control
from remit.schemas.envelopes import Record, record_of
from remit.schemas.errors import RemitError
from remit.streams import whole_log
from remit.streams.attestation_check import UNATTESTED, AttestationCheck
from remit.streams.checks.root_secret import casts_doubt, prove_root_secret
from remit.streams.control_snapshots import WORTHWHILE_BYTES, fetch, root_of
from remit.streams.instrumentation import vitals
from remit.streams.kafka import clients, partition_count
from remit.streams.kafka.admin import why_unreachable
from remit.streams.kafka.topics import NotApplied
from remit.streams.settings import Settings

_log = logging.getLogger("remit.client")


def fetched(it: ConsumerRecord) -> Record:
    return record_of(it.partition, it.key, it.value, it.headers, it.offset, it.timestamp)


@asynccontextmanager
async def follow(settings: Settings, topic: str, count: int) -> AsyncIterator[AIOKafkaConsumer]:
    """A reader of everything that is committed to the topic from now on."""
    async with clients.async_consumer(settings, auto_offset_reset="latest") as reader:
        partitions = [TopicPartition(topic, number) for number in range(count)]
        reader.assign(partitions)
        for partition in partitions:
            await reader.position(partition)
        with vitals.asking(f"{topic} has not been read", partial(reader.end_offsets, partitions)):
            yield reader


async def is_in_touch(member: AIOKafkaConsumer, topic: str) -> bool:
    """Returns once its group's coordinator and its partitions' leaders have all answered it."""
    await member.committed(TopicPartition(topic, 0))
    if partitions := list(member.assignment()):
        await member.end_offsets(partitions)
    return True


async def deliver(
    reader: AIOKafkaConsumer,
    listener: Callable[[Record], None],
    check: AttestationCheck | None = None,
) -> None:
    """Hand over each record until cancelled. Many wait on this loop, so no error ends it."""
    while True:
        try:
            batches = await reader.getmany(timeout_ms=5000)
        except KafkaError as error:
            _log.warning("Cannot read from Kafka: %s", error)
            await asyncio.sleep(1)
            continue
        for messages in batches.values():
            for message in messages:
                try:
                    record = fetched(message)
                    if check is None or await check.waited_for(record):
                        listener(record)
                    else:
                        where = message.offset, message.partition
                        _log.error("Passed over offset %d of partition %d: %s", *where, UNATTESTED)
                except Exception:
                    _log.exception("Passed over offset %d of %s", message.offset, message.topic)


class KafkaBus(HearsAll):
    """The topics. If it `hears`, one reader of the events topic serves all of a client."""

    def __init__(self, settings: Settings, *, hears: bool = True) -> None:
        self._settings, self._commands, self._hears = settings, settings.topic("commands"), hears
        self.namespace, self.partitions = settings.namespace, 0
        self.starts: dict[int, int] = {}  # where each partition ended when it began to read
        self._reader: AIOKafkaConsumer | None = None
        self._listeners: list[Callable[[Record], None]] = []
        self._is_secret_proven = False
        self._stack = AsyncExitStack()

    async def __aenter__(self) -> Self:
        async with AsyncExitStack() as stack:
            try:
                await self._open(stack)
            except UnknownTopicOrPartitionError:
                raise NotApplied(self._settings) from None
            except KafkaError as error:
                # aiokafka takes a refused token for a login, and then fails with no error code.
                if isinstance(error, KafkaConnectionError) or type(error) is KafkaError:
                    raise await asyncio.to_thread(why_unreachable, self._settings) from None
                raise RemitError(f"Cannot use Kafka at {self._settings.kafka}: {error}") from None
            self._stack = stack.pop_all()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._stack.aclose()

    async def _open(self, stack: AsyncExitStack) -> None:
        self._producer = clients.async_producer(self._settings)
        stack.push_async_callback(self._producer.stop)
        await self._producer.start()
        # Asking for the topic by name would wait for it to appear, or even create it.
        if self._commands not in (await self._producer.client.fetch_all_metadata()).topics():
            raise NotApplied(self._settings)
        self.partitions = len(await self._producer.partitions_for(self._commands))
        await asyncio.to_thread(partition_count.require_pinned, self._settings, self.partitions)
        stack.enter_context(vitals.asking("its producer has not heard from Kafka", self._sound))
        if self._hears:
            events = follow(self._settings, self._settings.topic("events"), self.partitions)
            reader = self._reader = await stack.enter_async_context(events)
            self.starts = {it.partition: await reader.position(it) for it in reader.assignment()}
            hearing = deliver(reader, self._hear, AttestationCheck.of(self._settings))
            stack.push_async_callback(_cancel, asyncio.create_task(hearing))

    async def _sound(self) -> object:
        """Unlike aiokafka's own refresh of metadata, `send` drops a connection that is silent."""
        client = self._producer.client
        return await client.send(client.get_random_node(), MetadataRequest([self._commands]))

    def follow(self, partition: int, since: int | None) -> None:
        where = TopicPartition(self._settings.topic("events"), partition)
        if self._reader and since is None:
            self._reader.pause(where)
        elif self._reader:
            self._reader.seek(where, since)
            self._reader.resume(where)

    async def publish(self, record: Record) -> None:
        await self._produce(self._commands, record)

    async def _produce(self, topic: str, record: Record, *more: tuple[str, bytes]) -> int:
        headers = [*record.headers(), *more] if record.signature else []
        while True:
            try:
                sent = await self._producer.send(
                    topic, record.value, record.key, record.partition, headers=headers
                )
                return int((await sent).offset)
            except KafkaError as error:
                if not error.retriable and "Timeout" not in type(error).__name__:
                    raise RemitError(f"Kafka refused a record for {topic}: {error}") from None
                _log.warning("Sending to %s again: %s", topic, error)
                await asyncio.sleep(0.25)

    def _hear(self, record: Record) -> None:
        for listener in self._listeners:
            listener(record)

    def listen(self, listener: Callable[[Record], None]) -> None:
        self._listeners.append(listener)

    def read_events(self) -> Iterator[Record]:
        return whole_log.all_decisions(self._settings)

    async def read_control(self, start: int) -> list[Record]:
        records = await self._read_control(start)
        await self._require_own_secret(records)
        return records

    async def control_snapshot(self) -> Control:
        """A short topic is read without a word to the blob store."""
        settings = self._settings
        key = root_of(settings.keyring()) if settings.root_secret else settings.own_key()
        if key is None or _size(await self._read_control(0, WORTHWHILE_BYTES)) < WORTHWHILE_BYTES:
            return Control()
        if (snapshot := await asyncio.to_thread(fetch, settings, key)) is None:
            return Control()
        if not any(map(snapshot.is_of, await self._read_control(snapshot.offset, 1))):
            return Control()
        if snapshot.is_secret_doubted and settings.root_secret:
            self._is_secret_proven = await asyncio.to_thread(prove_root_secret, settings)
        return await asyncio.to_thread(snapshot.control)

    async def _read_control(self, start: int, enough_bytes: float = math.inf) -> list[Record]:
        where = TopicPartition(self._settings.topic("control"), 0)
        records: list[Record] = []
        config = {"fetch_max_wait_ms": 10, "max_partition_fetch_bytes": min(enough_bytes, 1 << 20)}
        async with clients.async_consumer(self._settings, **config) as reader:
            reader.assign([where])
            reader.seek(where, start)
            end = (await reader.end_offsets([where]))[where]
            while await reader.position(where) < end and _size(records) < enough_bytes:
                records += map(fetched, (await reader.getmany(timeout_ms=200)).get(where, ()))
        return records

    async def _require_own_secret(self, records: list[Record]) -> None:
        """Under a wrong root secret the namespace would look new, and be given keys afresh."""
        if self._settings.root_secret and not self._is_secret_proven:
            keyring = self._settings.keyring().at(1)
            if any(casts_doubt(record, keyring) for record in records):
                self._is_secret_proven = await asyncio.to_thread(prove_root_secret, self._settings)

    async def publish_control(self, record: Record) -> int:
        pin = partition_count.header(self.partitions)
        return await self._produce(self._settings.topic("control"), record, pin)


def _size(records: list[Record]) -> int:
    return sum(len(record.value) for record in records)


async def _cancel(task: "asyncio.Task[None]") -> None:
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
