"""Reading Kafka with no read-ahead, for a process that holds many readers which may stand still."""

from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition

# A broker sends more only if a single batch is larger, and then sends that batch alone.
CONFIG = {"fetch_max_bytes": 128 << 10}
SESSIONS_KEPT = 1_000


class Reader:
    """Left to itself, aiokafka would go on until it held a fetch for every partition."""

    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._consumer, self._is_paused = consumer, False

    async def getmany(self, timeout_ms: float, max_records: int) -> dict[TopicPartition, Any]:
        """It gives all that was fetched, since a paused partition's records would be dropped."""
        consumer = self._consumer
        if self._is_paused:
            consumer.resume(*consumer.assignment())
            self._is_paused = False
        if batches := dict(await consumer.getmany(timeout_ms=timeout_ms)):
            consumer.pause(*consumer.assignment())
            self._is_paused = True
        return batches
