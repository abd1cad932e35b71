"""Asking Kafka about itself, and saying why when it cannot be asked."""

import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, NamedTuple

from aiokafka.conn import collect_hosts
from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient, ConfigResource  # type: ignore[attr-defined]

from remit.schemas.errors import RemitError
from remit.streams import tls
from remit.streams.kafka import clients
from remit.streams.kafka.tokens import tokens_for
from remit.streams.settings import Settings

Request = Callable[[AdminClient, float], Any]  # a future, which fails after that many seconds

TIMEOUT_S = 15
TRY_S = 3
_PULSE_WAIT_S = 2
_PULSE_KEPT_S = 1


class Unreachable(RemitError):
    def __init__(self, settings: Settings) -> None:
        hint = "Check REMIT_KAFKA. If it wants TLS or a password, check REMIT_KAFKA_* too."
        hint = "Is `remit dev` running?" if settings.dev else hint
        super().__init__(f"Kafka does not answer at {settings.bootstrap}. {hint}")


class TurnedAway(RemitError):
    """Kafka answers, but not to these credentials. Trying again will not help."""


class Cluster(NamedTuple):
    id: str
    brokers: list[int]  # those that are up

    @property
    def product(self) -> str:
        return "Redpanda" if self.id.startswith("redpanda.") else "Kafka"


class Admin:
    """librdkafka retries a refused login until the request times out. This gives up at once."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._errors = settings, list[KafkaError]()
        self._tokens = tokens_for(settings)
        self.client = clients.admin(settings, error_cb=self._errors.append)

    def ask(self, request: Request, within_s: float = TIMEOUT_S) -> Any:
        """librdkafka puts a request to one broker only, which may be one that has just died."""
        give_up_s = time.monotonic() + within_s
        while (left_s := give_up_s - time.monotonic()) > 0:
            if self._tokens:
                self._tokens.current()  # which says why, if there is none
            try:
                return self._answer(request(self.client, min(left_s, TRY_S)))
            except KafkaException as error:
                if error.args[0].code() not in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT):
                    raise
            self.client = clients.admin(self._settings, error_cb=self._errors.append)
        raise Unreachable(self._settings)

    def cluster(self, within_s: float = TIMEOUT_S) -> Cluster:
        found = self.ask(lambda it, wait_s: it.describe_cluster(request_timeout=wait_s), within_s)
        return Cluster(found.cluster_id or "", [node.id for node in found.nodes])

    def brokers(self, within_s: float = TIMEOUT_S) -> int:
        return len(self.cluster(within_s).brokers)

    def shape(self, topic: str) -> Any:
        named = TopicCollection([topic])
        return self.ask(lambda it, wait_s: it.describe_topics(named, request_timeout=wait_s)[topic])

    def broker_configs(self) -> dict[int, dict[str, str]]:
        return {id: self.config(str(id), "broker") for id in self.cluster().brokers}

    def config(self, name: str, of: str = "topic") -> dict[str, str]:
        own = ConfigResource(of, name)
        found = self.ask(lambda it, wait_s: it.describe_configs([own], request_timeout=wait_s)[own])
        return {name: entry.value for name, entry in found.items() if entry.value is not None}

    def _answer(self, asked: "Future[Any]") -> Any:
        self._errors.clear()
        while not wait([asked], 0.05).done:
            self.client.poll(0)
            for error in self._errors:
                if refusal := _turned_away(self._settings, error):
                    raise refusal
        if isinstance(failure := asked.exception(), KafkaException):
            # The future's own would make a reference cycle, which keeps the client and its threads.
            raise KafkaException(*failure.args)
        return asked.result()


def _turned_away(settings: Settings, error: KafkaError) -> TurnedAway | None:
    where, why = f"Kafka at {settings.bootstrap}", error.str().partition(": ")[2]
    if error.code() == KafkaError._AUTHENTICATION and "Disconnected" not in why:
        if settings.kafka_takes_tokens:
            return TurnedAway(
                f"{where} refused the {settings.kafka_mechanism} token: {why}. "
                "Check REMIT_KAFKA_MECHANISM, and whose tokens the brokers accept."
            )
        return TurnedAway(
            f"{where} refused the user {settings.kafka_username}: {why}. "
            "Check REMIT_KAFKA_USERNAME, REMIT_KAFKA_PASSWORD and REMIT_KAFKA_MECHANISM."
        )
    if error.code() == KafkaError._SSL and "certificate" in why:
        return TurnedAway(
            f"{where} and this client do not trust each other's certificates: {why}. "
            "Check REMIT_KAFKA_CA_FILE, REMIT_KAFKA_CERT_FILE, and the host's name in REMIT_KAFKA."
        )
    return None


def why_unreachable(settings: Settings) -> RemitError:
    """For aiokafka, which reports a wrong password and a dead broker in the same words."""
    if settings.kafka_protocol != "PLAINTEXT":
        try:
            Admin(settings).brokers(within_s=5)
        except RemitError as why:
            return why
        if reason := _python_distrusts(settings):
            return TurnedAway(
                f"Python does not trust the certificate of Kafka at {settings.bootstrap}: "
                f"{reason}. Check REMIT_KAFKA_CA_FILE, and the host's name in REMIT_KAFKA."
            )
    return Unreachable(settings)


def _python_distrusts(settings: Settings) -> str | None:
    """librdkafka has its own OpenSSL, and may accept a certificate that Python's does not."""
    if context := clients.pythonic(settings)["ssl_context"]:
        for host, port, _ in collect_hosts(settings.bootstrap):
            try:
                with socket.create_connection((host, port), TRY_S) as plain:
                    context.wrap_socket(plain, server_hostname=host).close()
            except OSError as error:
                if why := tls.distrust(error):
                    return why
    return None


class Pulse:
    """Whether Kafka answers. However often it is asked, Kafka is asked at most once a second."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._admin: Admin | None = None
        self._beats, self._until_s = False, 0.0

    def beats(self) -> bool:
        # Callers that find it busy take the last answer, so a dead Kafka ties up one thread.
        if time.monotonic() >= self._until_s and self._lock.acquire(blocking=not self._until_s):
            try:
                self._admin = self._admin or Admin(self._settings)
                self._beats = self._admin.brokers(_PULSE_WAIT_S) > 0
            except (RemitError, KafkaException):
                self._beats = False
            finally:
                self._until_s = time.monotonic() + _PULSE_KEPT_S
                self._lock.release()
        return self._beats
