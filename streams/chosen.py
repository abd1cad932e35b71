"""Reading chosen decisions from the log, without the rest of their partition."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing

from confluent_kafka import TopicPartition

from remit.schemas.envelopes import Record
from remit.schemas.errors import RemitError
from remit.streams import log
from remit.streams.kafka import clients, topics
from remit.streams.settings import Settings

_FETCH_BYTES = 128 * 1024
_WORTH_A_SEEK = 1000  # offsets


class NotThere(RemitError):
    def __init__(self) -> None:
        super().__init__("The sessions view does not match the log. Run: remit rebuild")


def records_at(settings: Settings, partition: int, offsets: Iterable[int]) -> Iterator[Record]:
    wanted = deque(offsets)
    while wanted:
        try:
            yield from _in_kafka(settings, partition, wanted)
        except log.LostRecords:
            low = log.beginnings(settings, "events", [partition])[partition]
            if not (trimmed := [offset for offset in wanted if offset < low]):
                raise
            found = list(log.Archive(settings).at(partition, trimmed))
            if len(found) < len(trimmed):
                raise NotThere from None
            yield from found
            wanted = deque(offset for offset in wanted if offset >= low)


def _in_kafka(settings: Settings, partition: int, wanted: deque[int]) -> Iterator[Record]:
    """It takes each offset from `wanted` as it finds the record."""
    topic = settings.topic("events")
    small = {"max_partition_fetch_bytes": _FETCH_BYTES, "queued_min_messages": 1}
    config = small | {"fetch_wait_max_ms": 5, "fetch_queue_backoff_ms": 1}
    with closing(clients.consumer(settings, **config)) as consumer:
        consumer.assign([TopicPartition(topic, partition, wanted[0])])
        give_up = time.monotonic() + topics.TIMEOUT_S
        while wanted:
            records = log.take(consumer, 0.1)
            if records:
                give_up = time.monotonic() + topics.TIMEOUT_S
            elif time.monotonic() > give_up:
                raise topics.Unreachable(settings)
            for record in records:
                if wanted and record.offset > wanted[0]:
                    raise NotThere
                if wanted and record.offset == wanted[0]:
                    wanted.popleft()
                    yield record
            if wanted and records and wanted[0] - records[-1].offset > _WORTH_A_SEEK:
                consumer.seek(TopicPartition(topic, partition, wanted[0]))
