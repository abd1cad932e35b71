"""Reading a topic in bulk: for restoring a decider, rebuilding a view, or an audit.

What has been trimmed from Kafka is read from the archive, at the same offsets. So to every caller
of `read` the two are one log, and the archive is not even looked at until Kafka lacks something.
"""

import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from functools import cached_property
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record, record_of
from remit.schemas.errors import RemitError
from remit.schemas.partitions import partition_of
from remit.storage.archive import Archived, Files, Segments, archive_folder
from remit.streams.kafka import clients, topics
from remit.streams.kafka.admin import TRY_S
from remit.streams.settings import Settings, Topic

_BATCH = 2000
_HOPELESS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.UNKNOWN_TOPIC_OR_PART)


class LostRecords(RemitError):
    """Records that Remit needs have been deleted from a topic."""


def _lost(topic: str | None, partition: int | None) -> LostRecords:
    return LostRecords(
        f"{topic} partition {partition} no longer holds records that Remit needs. "
        "Check its retention with: remit doctor"
    )


def _record(it: Any) -> Record:
    at_ms = it.timestamp()[1]
    return record_of(it.partition(), it.key(), it.value(), it.headers(), it.offset(), at_ms)


def take(consumer: Consumer, wait_s: float, most: int = _BATCH) -> list[Record]:
    """Wait for one record, then take whatever else has already arrived."""
    first = consumer.poll(wait_s)
    records = []
    for message in [first, *consumer.consume(most - 1, 0)] if first is not None else ():
        if (error := message.error()) is None:
            records.append(_record(message))
        elif error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE):
            raise _lost(message.topic(), message.partition())
        elif error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
    return records


def ends(settings: Settings, topic: Topic, partitions: list[int]) -> dict[int, int]:
    """Where each partition ends, with any open transaction.

    A decision is answered before it is committed, so whoever reads up to here waits for that.
    """
    level = "read_uncommitted" if topic == "events" else "read_committed"
    with closing(clients.consumer(settings, isolation_level=level)) as consumer:
        name = settings.topic(topic)
        return {number: end_of(consumer, name, number) for number in partitions}


def beginnings(settings: Settings, topic: Topic, partitions: list[int]) -> dict[int, int]:
    """The first offset of each partition that Kafka itself holds."""
    with closing(clients.consumer(settings)) as consumer:
        name = settings.topic(topic)
        return {number: span_of(consumer, name, number)[0] for number in partitions}


def end_of(consumer: Consumer, topic: str, partition: int) -> int:
    return span_of(consumer, topic, partition)[1]


def span_of(consumer: Consumer, topic: str, partition: int) -> tuple[int, int]:
    """librdkafka asks one broker once, and it may be a dead one. So this asks again."""
    where, give_up_s = TopicPartition(topic, partition), time.monotonic() + topics.TIMEOUT_S
    while True:
        try:
            if marks := consumer.get_watermark_offsets(where, timeout=TRY_S):
                return marks
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        except KafkaException as error:
            if error.args[0].code() in _HOPELESS or time.monotonic() > give_up_s:
                raise
        time.sleep(0.1)
        with suppress(KafkaException):  # or it would go on taking the dead broker for the leader
            consumer.list_topics(topic, timeout=TRY_S)


def read(
    settings: Settings,
    topic: Topic,
    starts: Mapping[int, int],
    stops: Mapping[int, int],
    *,
    committed: bool = True,
    most: int = _BATCH,
) -> Generator[list[Record], None, None]:
    """Records from each start up to each stop, in batches, in order per partition.

    An empty batch now and then lets the caller give up while Kafka is slow.
    """
    at, archive = dict(starts), Archive(settings)
    while left := [number for number, start in at.items() if start < stops[number]]:
        try:
            with closing(reader(settings, committed=committed)) as consumer:
                for batch in read_with(consumer, settings.topic(topic), dict(at), stops, most):
                    at |= {record.partition: record.offset + 1 for record in batch}
                    yield batch
            return
        except LostRecords:  # at the start, or because Kafka was trimmed meanwhile
            lows = beginnings(settings, topic, left)
            trimmed = {n: min(lows[n], stops[n]) for n in left if at[n] < lows[n]}
            if not (trimmed and (topic == "events" or topic == "commands")):
                raise
        for number, low in trimmed.items():
            yield from archive.read(topic, number, at[number], low)
            at[number] = low


class Archive:
    """A namespace's archive. Making one costs nothing."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def files(self) -> Files:
        return Files(self._settings.blobs_url, namespace=self._settings.namespace)

    @cached_property
    def folder(self) -> str:
        return archive_folder(self._settings.namespace, topics.events_id(self._settings))

    def of(self, topic: Archived, partition: int) -> Segments:
        return Segments(self.files, self.folder, topic, partition)

    def read(self, topic: Archived, number: int, start: int, stop: int) -> Iterator[list[Record]]:
        """Records that Kafka no longer holds, a segment at a time."""
        segments = self._holding(topic, number)
        for segment in segments.between(start, stop):
            yield [record for record in segments.records(segment) if start <= record.offset < stop]

    def at(self, number: int, offsets: list[int]) -> Iterator[Record]:
        """Chosen decisions that Kafka no longer holds. It opens only the segments that have any."""
        segments, wanted, read_to = self._holding("events", number), set(offsets), 0
        starts = segments.starts()
        for offset in offsets:
            if offset >= read_to:
                segment = segments.holding(offset, starts)
                yield from (each for each in segments.records(segment) if each.offset in wanted)
                read_to = segment.end

    def following(self, number: int, offset: int) -> list[Record]:
        """Some decisions from an offset that Kafka has refused, and at least one."""
        if offset >= beginnings(self._settings, "events", [number])[number]:
            raise _lost(self._settings.topic("events"), number)
        segments = self._holding("events", number)
        return [it for it in segments.records(segments.holding(offset)) if it.offset >= offset]

    def first_since(self, number: int, time_ms: int) -> int | None:
        """The offset of the first archived decision that is this recent."""
        segments = self._holding("events", number)
        for segment in segments.between(0):
            if segment.newest_ms >= time_ms:
                records = segments.records(segment)
                return next((it for it in records if it.appended_ms >= time_ms), records[-1]).offset
        return None

    def _holding(self, topic: Archived, number: int) -> Segments:
        if not self.files.files_in((segments := self.of(topic, number)).folder):
            raise _lost(self._settings.topic(topic), number)
        return segments


def reader(settings: Settings, *, committed: bool, wait_ms: int = 20) -> Consumer:
    # With EOF events on, the position also moves past markers and aborted records.
    level = "read_committed" if committed else "read_uncommitted"
    config = {"enable_partition_eof": True, "fetch_wait_max_ms": wait_ms, "isolation_level": level}
    return clients.consumer(settings, **config)


def read_with(
    consumer: Consumer,
    topic: str,
    starts: Mapping[int, int],
    stops: Mapping[int, int],
    most: int = _BATCH,
) -> Iterator[list[Record]]:
    """As `read`, on a `reader` that may be used again."""
    left = {number for number, start in starts.items() if start < stops[number]}
    consumer.assign([TopicPartition(topic, number, starts[number]) for number in left])
    while left:
        records = take(consumer, 0.1, most)
        yield [record for record in records if record.offset < stops[record.partition]]
        at = consumer.position([TopicPartition(topic, number) for number in left])
        done = [each for each in at if each.offset >= stops[each.partition]]
        consumer.incremental_unassign(done)
        left -= {each.partition for each in done}


def everything(settings: Settings, topic: Topic = "events") -> Iterator[Record]:
    """All that has been written by now, from offset zero."""
    numbers = [0] if topic == "control" else list(range(topics.describe(settings).partitions))
    for batch in read(settings, topic, dict.fromkeys(numbers, 0), ends(settings, topic, numbers)):
        yield from batch


def history(settings: Settings, session: str) -> Iterator[Decision]:
    """One session's decisions, found by reading its whole partition."""
    number, key = partition_of(session, topics.describe(settings).partitions), session.encode()
    for batch in read(settings, "events", {number: 0}, ends(settings, "events", [number])):
        yield from (decode(record.value, Decision) for record in batch if record.key == key)
