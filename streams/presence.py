"""Whether anyone is there to acknowledge a change."""

from confluent_kafka import KafkaException

from remit.streams import clients
from remit.streams.settings import Settings
from remit.streams.topics import TIMEOUT_S


def decider_group(settings: Settings) -> str:
    return f"{settings.namespace}.deciders"


def has_deciders(settings: Settings) -> bool:
    """False only if Kafka says that there is none."""
    admin, group = clients.admin(settings), decider_group(settings)
    try:
        asked = admin.describe_consumer_groups([group], request_timeout=TIMEOUT_S)
        return bool(asked[group].result().members)
    except KafkaException as error:
        return bool(error.args[0].name() != "GROUP_ID_NOT_FOUND")
