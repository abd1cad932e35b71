"""Where the log ends, asked over one connection that is opened when first needed."""

import threading

from confluent_kafka import Consumer, KafkaException

from remit.streams import log
from remit.streams.kafka import clients, topics
from remit.streams.settings import Settings


class Ends:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._consumer: Consumer | None = None
        self._partitions = 0

    def now(self) -> dict[int, int]:
        """With any open transaction, whose decisions may have been answered already."""
        with self._lock:
            if self._consumer is None:
                self._partitions = topics.describe(self._settings).partitions
                self._consumer = clients.consumer(
                    self._settings, isolation_level="read_uncommitted"
                )
            topic = self._settings.topic("events")
            try:
                return {n: log.end_of(self._consumer, topic, n) for n in range(self._partitions)}
            except KafkaException:
                raise topics.Unreachable(self._settings) from None

    def close(self) -> None:
        with self._lock:
            if self._consumer is not None:
                self._consumer.close()
                self._consumer = None
