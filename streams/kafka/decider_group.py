"""Which deciders are running, as their consumer group tells it."""

import logging
import socket
from typing import Any
from urllib.parse import urlsplit

from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError
from confluent_kafka import KafkaException

from remit.schemas.errors import RemitError
from remit.schemas.formats import FORMAT
from remit.streams.direct.sockets import is_loopback
from remit.streams.kafka import clients
from remit.streams.kafka.topics import TIMEOUT_S
from remit.streams.settings import Settings

_log = logging.getLogger("remit.direct")

_FORMAT = f"remit-decider-format-{FORMAT}"


def client_id(address: str | None) -> str:
    """How a decider tells the group what it can read, and where callers can reach it."""
    if address is None:
        return _FORMAT
    is_local = is_loopback(urlsplit(address).hostname)
    return f"{_FORMAT} {address} {socket.gethostname() if is_local else '*'}"


async def addresses(settings: Settings) -> list[str]:
    """Those that this machine can dial. None, if Kafka will not say: the topics still work."""
    admin = AIOKafkaAdminClient(**clients.pythonic(settings), request_timeout_ms=5_000)
    try:
        await admin.start()
        (answer,) = await admin.describe_consumer_groups([decider_group(settings)])
    except (KafkaError, OSError) as error:
        _log.info("Cannot ask Kafka where the deciders are: %s", error)
        return []
    finally:
        with clients.keeping_cancellation():
            await admin.close()
    listed = answer.to_object()["groups"][0]["members"]
    return sorted(filter(None, (_dialable(member["client_id"]) for member in listed)))


def _dialable(client_id: str) -> str | None:
    said = client_id.split(" ")
    return said[1] if len(said) == 3 and said[2] in ("*", socket.gethostname()) else None


def routes(settings: Settings) -> list[tuple[str, str | None]]:
    """Each decider's host, and its address if this machine can dial one."""
    return [(it.host.lstrip("/"), _dialable(it.client_id)) for it in members(settings)]


def decider_group(settings: Settings) -> str:
    return f"{settings.namespace}.deciders"


def members(settings: Settings) -> list[Any]:
    admin, group = clients.admin(settings), decider_group(settings)
    try:
        asked = admin.describe_consumer_groups([group], request_timeout=TIMEOUT_S)
        return list(asked[group].result().members)
    except KafkaException as error:
        if error.args[0].name() == "GROUP_ID_NOT_FOUND":
            return []
        raise RemitError(f"Cannot tell which deciders run: {error.args[0].str()}") from None


def has_deciders(settings: Settings) -> bool:
    """False only if Kafka says that there is none."""
    try:
        return bool(members(settings))
    except RemitError:
        return True


def older_deciders(settings: Settings) -> list[str]:
    """The hosts of the deciders that do not say that they read this release's format."""
    running = members(settings)
    return sorted({it.host.lstrip("/") for it in running if it.client_id.split(" ")[0] != _FORMAT})
