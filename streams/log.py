"""Reading a topic in bulk: for restoring a decider, rebuilding a view, or an audit."""

import time
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record, record_of
from remit.schemas.errors import RemitError
from remit.schemas.partitions import partition_of
from remit.streams.kafka import clients, topics
from remit.streams.settings import Settings, Topic

_BATCH = 2000
_HOPELESS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.UNKNOWN_TOPIC_OR_PART)


class LostRecords(RemitError):
    """Records that Remit needs have been deleted from a topic."""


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
            raise LostRecords(
                f"{message.topic()} partition {message.partition()} no longer holds records that "
                "Remit needs. Check its retention with: remit doctor"
            )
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


def end_of(consumer: Consumer, topic: str, partition: int) -> int:
    """librdkafka asks one broker once, so this asks again while the partition changes leader."""
    where, give_up_s = TopicPartition(topic, partition), time.monotonic() + topics.TIMEOUT_S
    while True:
        try:
            if marks := consumer.get_watermark_offsets(where, timeout=topics.TIMEOUT_S):
                return marks[1]
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))
        except KafkaException as error:
            if error.args[0].code() in _HOPELESS or time.monotonic() > give_up_s:
                raise
            time.sleep(0.1)


def read(
    settings: Settings,
    topic: Topic,
    starts: Mapping[int, int],
    stops: Mapping[int, int],
    *,
    committed: bool = True,
) -> Generator[list[Record], None, None]:
    """Records from each start up to each stop, in batches, in order per partition.

    An empty batch now and then lets the caller give up while Kafka is slow.
    """
    if any(start < stops[number] for number, start in starts.items()):
        with closing(reader(settings, committed=committed)) as consumer:
            yield from read_with(consumer, settings.topic(topic), starts, stops)


def reader(settings: Settings, *, committed: bool, wait_ms: int = 20) -> Consumer:
    # With EOF events on, the position also moves past markers and aborted records.
    level = "read_committed" if committed else "read_uncommitted"
    config = {"enable_partition_eof": True, "fetch_wait_max_ms": wait_ms, "isolation_level": level}
    return clients.consumer(settings, **config)


def read_with(
    consumer: Consumer, topic: str, starts: Mapping[int, int], stops: Mapping[int, int]
) -> Iterator[list[Record]]:
    """As `read`, on a `reader` that may be used again."""
    left = {number for number, start in starts.items() if start < stops[number]}
    consumer.assign([TopicPartition(topic, number, starts[number]) for number in left])
    while left:
        records = take(consumer, 0.1)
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
