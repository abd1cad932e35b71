"""Which deciders are running, as their consumer group tells it."""

from typing import Any

from confluent_kafka import KafkaException

from remit.schemas.errors import RemitError
from remit.schemas.formats import FORMAT
from remit.streams.kafka import clients
from remit.streams.kafka.topics import TIMEOUT_S
from remit.streams.settings import Settings

CLIENT_ID = f"remit-decider-format-{FORMAT}"  # how a decider tells the group what it can read


def decider_group(settings: Settings) -> str:
    return f"{settings.namespace}.deciders"


def _members(settings: Settings) -> list[Any]:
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
        return bool(_members(settings))
    except RemitError:
        return True


def older_deciders(settings: Settings) -> list[str]:
    """The hosts of the deciders that do not say that they read this release's format."""
    members = _members(settings)
    return sorted({it.host.lstrip("/") for it in members if it.client_id != CLIENT_ID})
