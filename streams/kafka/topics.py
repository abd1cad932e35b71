"""A namespace's four topics: creating them, and finding them."""

import time
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewTopic  # type: ignore[attr-defined]

from remit.schemas.errors import RemitError
from remit.streams.kafka.admin import TIMEOUT_S as TIMEOUT_S
from remit.streams.kafka.admin import Admin
from remit.streams.kafka.admin import Unreachable as Unreachable
from remit.streams.kafka.partition_count import Misshapen, pinned, require_pinned
from remit.streams.settings import Settings, Topic

_FOR_EVER = {"retention.ms": "-1", "retention.bytes": "-1"}
CONFIG: dict[Topic, dict[str, str]] = {
    "commands": _FOR_EVER,
    "events": _FOR_EVER,
    "outbox": {"retention.ms": str(86_400_000)},  # only hints, and grants that lapse in seconds
    "control": _FOR_EVER | {"message.timestamp.type": "LogAppendTime"},
}


class NotApplied(RemitError):
    def __init__(self, settings: Settings) -> None:
        super().__init__(
            f"The namespace {settings.namespace} has no topics at {settings.bootstrap}. "
            + "Either this Kafka user's ACLs hide them, or they are yet to be made. "
            * (settings.kafka_protocol != "PLAINTEXT")
            + "Create them with: remit apply APP"
        )


@dataclass(frozen=True, slots=True)
class Layout:
    partitions: int
    events_id: str  # changes if the topic is ever deleted and made again


def make(settings: Settings, configs: dict[Topic, dict[str, str]]) -> None:
    """Ask for whichever of these topics are missing."""
    admin = Admin(settings)
    replicas = min(3, admin.brokers())
    try:
        cluster = admin.client.list_topics(timeout=TIMEOUT_S)
    except KafkaException:
        raise Unreachable(settings) from None
    existing = cluster.topics.get(settings.topic("commands"))
    partitions = len(existing.partitions) if existing else settings.partitions
    safe = {
        "cleanup.policy": "delete",
        # Were two of two needed, either broker's restart would stop every write.
        "min.insync.replicas": "2" if replicas == 3 else "1",
        "unclean.leader.election.enable": "false",
    }
    if replicas == 2 or (replicas == 1 and not settings.may_skip_fsync):
        safe["flush.messages"] = (
            "1"  # where one copy may be all, only its disk outlasts a power cut
        )
    missing = [
        NewTopic(
            settings.topic(name),
            1 if name == "control" else partitions,
            replicas,
            config=safe | own,
        )
        for name, own in configs.items()
        if settings.topic(name) not in cluster.topics
    ]
    for made in admin.client.create_topics(missing).values() if missing else ():
        try:
            made.result()
        except KafkaException as error:
            if error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise RemitError(f"Cannot create the topics: {error.args[0].str()}") from None


def create(settings: Settings) -> Layout:
    """Make whichever topics are missing."""
    make(settings, CONFIG)
    give_up = time.monotonic() + TIMEOUT_S
    while True:  # brokers learn of a new topic a moment after the controller
        try:
            return describe(settings)
        except NotApplied:
            if time.monotonic() > give_up:
                raise
            time.sleep(0.05)


def describe(settings: Settings, admin: Admin | None = None) -> Layout:
    """Refuses a namespace that has been given more partitions."""
    found = _found(settings, admin or Admin(settings))
    counts = {name: len(topic.partitions) for name, topic in found.items()}
    if counts["control"] != 1 or not counts["commands"] == counts["events"] == counts["outbox"]:
        raise Misshapen(
            f"The topics of {settings.namespace} have different partition counts: "
            f"{', '.join(f'{name} {count}' for name, count in counts.items())}. "
            "Control needs one, and the others the same number."
        )
    require_pinned(settings, counts["events"])
    return Layout(counts["events"], str(found["events"].topic_id))


def partitions_in_use(settings: Settings) -> int:
    """For an export, which is the way out of a namespace that `describe` refuses."""
    events = _found(settings, Admin(settings))["events"]
    return pinned(settings) or len(events.partitions)


def events_id(settings: Settings) -> str:
    """As in `Layout`, for a namespace whose other topics may not exist yet."""
    return str(Admin(settings).shape(settings.topic("events")).topic_id)


def _found(settings: Settings, admin: Admin) -> dict[Topic, Any]:
    try:
        return {name: admin.shape(settings.topic(name)) for name in CONFIG}
    except KafkaException as error:
        if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise NotApplied(settings) from None
        if error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise RemitError(
                f"This Kafka user may not describe the topics of {settings.namespace}. "
                "Give it the ACLs of its role."
            ) from None
        raise RemitError(f"Cannot describe the topics: {error.args[0].str()}") from None
