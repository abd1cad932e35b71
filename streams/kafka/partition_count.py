"""A namespace keeps the partition count that it began with, since the count places its sessions.

Kafka lets anyone with Alter add partitions, and remembers nothing of it. So each control record
carries the count in a header, and the oldest is the namespace's word on it.
"""

import time
from contextlib import closing

from confluent_kafka import KafkaError, TopicPartition

from remit.schemas.errors import RemitError
from remit.streams.kafka import clients
from remit.streams.kafka.admin import TIMEOUT_S, Unreachable
from remit.streams.settings import Settings

HEADER = "remit-partitions"


class Misshapen(RemitError):
    """The topics' partition counts do not fit together, or are not those that they began with."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} Sessions would move, and their writes could be repeated. Kafka cannot remove "
            "partitions: stop the roles, then `remit export` the namespace and `remit restore` it."
        )


def header(partitions: int) -> tuple[str, bytes]:
    return HEADER, str(partitions).encode()


def pinned(settings: Settings) -> int | None:
    """None until the first key is made, before which no session can exist."""
    topic, give_up_s = settings.topic("control"), time.monotonic() + TIMEOUT_S
    config = {"enable_partition_eof": True, "isolation_level": "read_uncommitted"}
    config |= {"fetch_wait_max_ms": 1, "auto_offset_reset": "earliest"}
    with closing(clients.consumer(settings, **config)) as reader:
        reader.assign([TopicPartition(topic, 0, 0)])
        while (message := reader.poll(max(give_up_s - time.monotonic(), 0))) is not None:
            if (error := message.error()) is None:
                count = dict(message.headers() or ()).get(HEADER)
                if count and count.isdigit():
                    return int(count)
            elif error.code() == KafkaError._PARTITION_EOF:
                return None
            elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                raise RemitError(
                    f"This Kafka user may not read {topic}. Give it the ACLs of its role."
                )
    raise Unreachable(settings)


def require_pinned(settings: Settings, partitions: int) -> None:
    if (began_with := pinned(settings)) not in (None, partitions):
        raise Misshapen(
            f"The namespace {settings.namespace} began with {began_with} partitions, "
            f"but now has {partitions}."
        )
