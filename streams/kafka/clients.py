"""Every Kafka client is configured here, since each library's defaults are unsafe for a ledger."""

import asyncio
import logging
import ssl
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from remit.schemas.errors import RemitError
from remit.streams.kafka.bearers import AsyncBearer, native_bearer
from remit.streams.kafka.tokens import tokens_for
from remit.streams.settings import Settings
from remit.streams.tls import trusting

C = TypeVar("C", AdminClient, Producer, Consumer)

SESSION_TIMEOUT_MS = 6_000  # the least that a broker accepts by default
HEARTBEAT_MS = 500
_SILENCE_MS = 10_000  # by default librdkafka waits a minute on a connection that was cut
_COLLECTION_S = 1  # by when a garbage collection has let go of what it found

_log = logging.getLogger("remit.kafka")
# Both log what they go on to retry. Only a program that set up logging wants to hear it.
_log.addHandler(logging.NullHandler())
logging.getLogger("aiokafka").addHandler(logging.NullHandler())


def native(settings: Settings) -> dict[str, Any]:
    """How confluent-kafka reaches the cluster."""
    config = {
        "bootstrap.servers": settings.bootstrap,
        "security.protocol": settings.kafka_protocol,
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 1000,
        "logger": _log,
    }
    if settings.kafka_takes_tokens:
        config["sasl.mechanism"] = "OAUTHBEARER"
    elif login := _login(settings):
        config |= zip(("sasl.mechanism", "sasl.username", "sasl.password"), login, strict=True)
    if _tls(settings):
        files = {
            "ssl.ca.location": settings.kafka_ca_file or ssl.get_default_verify_paths().cafile,
            "ssl.certificate.location": settings.kafka_cert_file,
            "ssl.key.location": settings.kafka_key_file or settings.kafka_cert_file,
        }
        config |= {name: str(Path(file).expanduser()) for name, file in files.items() if file}
    return config


def pythonic(settings: Settings) -> dict[str, Any]:
    """How aiokafka, and so Faust, reaches the cluster."""
    config = {
        "bootstrap_servers": settings.bootstrap,
        "security_protocol": settings.kafka_protocol,
        "ssl_context": _tls(settings),
    }
    if tokens := tokens_for(settings):
        config |= {
            "sasl_mechanism": "OAUTHBEARER",
            "sasl_oauth_token_provider": AsyncBearer(tokens),
        }
    elif login := _login(settings):
        names = ("sasl_mechanism", "sasl_plain_username", "sasl_plain_password")
        config |= zip(names, login, strict=True)
    return config


def _login(settings: Settings) -> tuple[str, str, str] | None:
    user, password = settings.kafka_username, settings.kafka_password
    if user and password:
        return settings.kafka_mechanism, user, password.get_secret_value()
    if user or password:
        raise RemitError("Set both REMIT_KAFKA_USERNAME and REMIT_KAFKA_PASSWORD, or neither.")
    return None


def _tls(settings: Settings) -> ssl.SSLContext | None:
    if not settings.kafka_protocol.endswith("SSL"):
        return None
    files = settings.kafka_ca_file, settings.kafka_cert_file, settings.kafka_key_file
    return _context(*(file and file.expanduser() for file in files))


class _HangingUp(ssl.SSLObject):
    def unwrap(self) -> None:
        """Kafka may never answer a close_notify, and asyncio would wait 30 s for it to."""
        with suppress(ssl.SSLWantReadError):
            super().unwrap()


@lru_cache(maxsize=8)
def _context(ca: Path | None, cert: Path | None, key: Path | None) -> ssl.SSLContext:
    reading = f"REMIT_KAFKA_CA_FILE ({ca})"
    try:
        context = trusting(ca)
        reading = f"REMIT_KAFKA_CERT_FILE ({cert}) with REMIT_KAFKA_KEY_FILE ({key or cert})"
        if cert or key:
            context.load_cert_chain(cert or "", key, password="")  # or OpenSSL would ask for one
    except OSError as error:
        raise RemitError(f"Cannot read {reading} as unencrypted PEM: {error.strerror}") from None
    context.sslobject_class = _HangingUp
    return context


@contextmanager
def as_connection_errors() -> Iterator[None]:
    """For callers that know nothing of Kafka."""
    try:
        yield
    except KafkaException as error:
        raise ConnectionError(error.args[0].str()) from None


class _FreedElsewhere:
    """librdkafka aborts the process if a client is freed on that client's own thread.

    Its threads run Python, to fetch a token or to hand over an answer. The garbage collector may
    start there, and find the client in a reference cycle, such as one that an exception leaves.
    """

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_exiting():  # by when modules may have lost their names
            return
        if isinstance(threading.current_thread(), threading._DummyThread):  # not Python's own
            threading.Timer(_COLLECTION_S, [self].clear).start()


class _Admin(AdminClient, _FreedElsewhere): ...


class _Producer(Producer, _FreedElsewhere): ...


class _Consumer(Consumer, _FreedElsewhere): ...


def _made(kind: type[C], settings: Settings, own: dict[str, Any]) -> C:
    config, tokens = native(settings) | own, tokens_for(settings)
    return native_bearer(kind, config, tokens) if tokens else kind(config)


def admin(settings: Settings, **config: Any) -> AdminClient:
    return _made(_Admin, settings, config)


def producer(settings: Settings, transactional_id: str | None = None) -> Producer:
    """Idempotent only in transactions, since an idempotent producer can fail for good."""
    config: dict[str, Any] = {"partitioner": "murmur2_random", "acks": "all", "linger.ms": 1}
    if transactional_id:
        # Nothing is sent before the owner flushes it, so each batch is one request.
        config |= {"transactional.id": transactional_id, "linger.ms": 100}
        config |= {"transaction.timeout.ms": 15_000, "retry.backoff.ms": 10}
    else:
        config["socket.timeout.ms"] = _SILENCE_MS
    return _made(_Producer, settings, config)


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
        "socket.timeout.ms": _SILENCE_MS,
        "queued.max.messages.kbytes": 4096,
    }
    named = {name.replace("_", "."): value for name, value in config.items()}
    return _made(_Consumer, settings, defaults | named)


@contextmanager
def keeping_cancellation() -> Iterator[Callable[[], bool]]:
    """For closing an aiokafka client, which swallows a cancellation that comes meanwhile.

    The task would then run on, and whoever cancelled it would wait for ever. This gives a
    function that says whether one has come.
    """
    task = asyncio.current_task()
    assert task
    before = task.cancelling()

    def is_cancelled() -> bool:
        return task.cancelling() > before

    yield is_cancelled
    if is_cancelled():
        raise asyncio.CancelledError


class _AsyncProducer(AIOKafkaProducer):  # type: ignore[misc]
    async def stop(self) -> None:
        with keeping_cancellation():
            await super().stop()


def async_producer(settings: Settings) -> AIOKafkaProducer:
    """Not idempotent: Remit answers a repeated command itself."""
    return _AsyncProducer(
        **pythonic(settings), acks="all", max_batch_size=256 * 1024, request_timeout_ms=10_000
    )


class _AsyncConsumer(AIOKafkaConsumer):  # type: ignore[misc]
    async def stop(self) -> None:
        """While a broker is down, aiokafka cancels its own retry and raises that at the caller."""
        with keeping_cancellation() as is_cancelled:
            try:
                await super().stop()
            except asyncio.CancelledError:
                if is_cancelled():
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
