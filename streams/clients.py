"""Every Kafka client is configured here, since each library's defaults are unsafe for a ledger."""

import asyncio
import logging
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient

from remit.streams.settings import Settings

SESSION_TIMEOUT_MS = 6_000  # the least that a broker accepts by default
HEARTBEAT_MS = 500

_log = logging.getLogger("remit.kafka")
# aiokafka logs what it goes on to retry. Only a program that set up logging wants to hear it.
logging.getLogger("aiokafka").addHandler(logging.NullHandler())


def native(settings: Settings) -> dict[str, Any]:
    """How confluent-kafka reaches the cluster."""
    return {
        "bootstrap.servers": settings.bootstrap,
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 1000,
        "logger": _log,
    }


def pythonic(settings: Settings) -> dict[str, Any]:
    """How aiokafka, and so Faust, reaches the cluster."""
    return {"bootstrap_servers": settings.bootstrap}


def admin(settings: Settings) -> AdminClient:
    return AdminClient(native(settings))


def producer(settings: Settings, transactional_id: str | None = None) -> Producer:
    """Idempotent only in transactions, since an idempotent producer can fail for good."""
    config: dict[str, Any] = {"partitioner": "murmur2_random", "acks": "all", "linger.ms": 1}
    if transactional_id:
        # Nothing is sent before the commit flushes it, so each batch is one request.
        config |= {"transactional.id": transactional_id, "linger.ms": 100}
        config |= {"transaction.timeout.ms": 15_000, "retry.backoff.ms": 10}
    return Producer(native(settings) | config)


def consumer(settings: Settings, **config: Any) -> Consumer:
    """A reader of committed records that keeps no offsets, and never skips to find one."""
    defaults = {
        "group.id": f"{settings.namespace}.readers",
        "group.protocol": "classic",
        "isolation.level": "read_committed",
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "auto.offset.reset": "error",
        "fetch.queue.backoff.ms": 5,
        "fetch.error.backoff.ms": 100,
        "queued.max.messages.kbytes": 4096,
    }
    named = {name.replace("_", "."): value for name, value in config.items()}
    return Consumer(native(settings) | defaults | named)


def async_producer(settings: Settings) -> AIOKafkaProducer:
    """Not idempotent: Remit answers a repeated command itself."""
    return AIOKafkaProducer(
        **pythonic(settings), acks="all", max_batch_size=256 * 1024, request_timeout_ms=10_000
    )


class _AsyncConsumer(AIOKafkaConsumer):  # type: ignore[misc]
    async def stop(self) -> None:
        """While a broker is down, aiokafka cancels its own retry and raises that at the caller."""
        task = asyncio.current_task()
        assert task
        cancellations = task.cancelling()
        try:
            await super().stop()
        except asyncio.CancelledError:
            if task.cancelling() > cancellations:
                raise
            for fetch in self._fetcher._pending_tasks:
                fetch.cancel()
            await self._client.close()


def async_consumer(settings: Settings, **config: Any) -> AIOKafkaConsumer:
    defaults = {
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "auto_offset_reset": "none",
        "request_timeout_ms": 10_000,
    }
    return _AsyncConsumer(**pythonic(settings) | defaults | config)


def async_member(settings: Settings, group: str, **config: Any) -> AIOKafkaConsumer:
    return async_consumer(
        settings,
        group_id=group,
        auto_offset_reset="latest",
        session_timeout_ms=SESSION_TIMEOUT_MS,
        heartbeat_interval_ms=HEARTBEAT_MS,
        **config,
    )
