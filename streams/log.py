"""Reading a topic in bulk: for restoring a decider, rebuilding a view, or an audit."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.errors import RemitError
from remit.schemas.keys import HEADER
from remit.schemas.partitions import partition_of
from remit.streams.kafka import clients, topics
from remit.streams.settings import Settings, Topic

_BATCH = 2000
_HOPELESS = (KafkaError.TOPIC_AUTHORIZATION_FAILED, KafkaError.UNKNOWN_TOPIC_OR_PART)


class LostRecords(RemitError):
    """Records that Remit needs have been deleted from a topic."""


def record_of(message: Message) -> Record:
    signature = dict(message.headers() or ()).get(HEADER)
    return Record(
        message.partition(),  # type: ignore[arg-type]
        message.key() or b"",
        message.value() or b"",
        signature,  # type: ignore[arg-type]
        message.offset(),  # type: ignore[arg-type]
        message.timestamp()[1],
    )


def take(consumer: Consumer, wait_s: float, most: int = _BATCH) -> list[Record]:
    """Wait for one record, then take whatever else has already arrived."""
    first = consumer.poll(wait_s)
    records = []
    for message in [first, *consumer.consume(most - 1, 0)] if first is not None else ():
        if (error := message.error()) is None:
            records.append(record_of(message))
        elif error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE):
            raise LostRecords(
                f"{message.topic()} partition {message.partition()} no longer holds records that "
                "Remit needs. Check its retention with: remit doctor"
            )
        elif error.code() != KafkaError._PARTITION_EOF:
            raise KafkaException(error)
    return records


def ends(
    settings: Settings, topic: Topic, partitions: list[int], *, committed: bool = True
) -> dict[int, int]:
    """Where each partition ends. The committed end stops short of any open transaction."""
    level = "read_committed" if committed else "read_uncommitted"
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
    settings: Settings, topic: Topic, starts: Mapping[int, int], stops: Mapping[int, int]
) -> Iterator[list[Record]]:
    """Committed records from each start up to each stop, in batches, in order per partition.

    An empty batch now and then lets the caller give up while Kafka is slow.
    """
    name = settings.topic(topic)
    left = {number for number, start in starts.items() if start < stops[number]}
    if not left:
        return
    # With EOF events on, the position also moves past markers and aborted records.
    config = {"enable_partition_eof": True, "fetch_wait_max_ms": 20}
    with closing(clients.consumer(settings, **config)) as consumer:
        consumer.assign([TopicPartition(name, number, starts[number]) for number in left])
        while left:
            records = take(consumer, 0.1)
            yield [record for record in records if record.offset < stops[record.partition]]
            at = consumer.position([TopicPartition(name, number) for number in left])
            done = [each for each in at if each.offset >= stops[each.partition]]
            consumer.pause(done)
            left -= {each.partition for each in done}


def everything(settings: Settings, topic: Topic = "events") -> Iterator[Record]:
    """All that is committed now, from offset zero."""
    numbers = [0] if topic == "control" else list(range(topics.describe(settings).partitions))
    for batch in read(settings, topic, dict.fromkeys(numbers, 0), ends(settings, topic, numbers)):
        yield from batch


def history(settings: Settings, session: str) -> Iterator[Decision]:
    """One session's decisions, found by reading its whole partition."""
    number, key = partition_of(session, topics.describe(settings).partitions), session.encode()
    for batch in read(settings, "events", {number: 0}, ends(settings, "events", [number])):
        yield from (decode(record.value, Decision) for record in batch if record.key == key)
