"""A namespace's four topics: creating them, and finding them."""

import time
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import NewTopic  # type: ignore[attr-defined]

from remit.schemas.errors import RemitError
from remit.streams import clients
from remit.streams.settings import Settings, Topic

TIMEOUT_S = 15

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
            "Create them with: remit apply APP"
        )


class Unreachable(RemitError):
    def __init__(self, settings: Settings) -> None:
        hint = "Is `remit dev` running?" if settings.dev else "Check REMIT_KAFKA."
        super().__init__(f"Kafka does not answer at {settings.bootstrap}. {hint}")


@dataclass(frozen=True, slots=True)
class Layout:
    partitions: int
    events_id: str  # changes if the topic is ever deleted and made again


def make(settings: Settings, configs: dict[Topic, dict[str, str]]) -> None:
    """Ask for whichever of these topics are missing."""
    admin = clients.admin(settings)
    try:
        cluster = admin.list_topics(timeout=TIMEOUT_S)
    except KafkaException:
        raise Unreachable(settings) from None
    existing = cluster.topics.get(settings.topic("commands"))
    partitions = len(existing.partitions) if existing else settings.partitions
    replicas = min(3, len(cluster.brokers))
    safe = {
        "cleanup.policy": "delete",
        "min.insync.replicas": str(min(2, replicas)),
        "unclean.leader.election.enable": "false",
    }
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
    for made in admin.create_topics(missing).values() if missing else ():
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


def describe(settings: Settings) -> Layout:
    admin = clients.admin(settings)
    names = TopicCollection([settings.topic(name) for name in CONFIG])
    asked = admin.describe_topics(names, request_timeout=TIMEOUT_S)
    try:
        found = {name: asked[settings.topic(name)].result() for name in CONFIG}
    except KafkaException as error:
        if error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            raise NotApplied(settings) from None
        if error.args[0].code() == KafkaError._TIMED_OUT:
            raise Unreachable(settings) from None
        raise RemitError(f"Cannot describe the topics: {error.args[0].str()}") from None
    counts = {name: len(topic.partitions) for name, topic in found.items()}
    if counts.pop("control") != 1 or len(set(counts.values())) != 1:
        raise RemitError(
            f"The topics of {settings.namespace} have different partition counts, which would "
            "move sessions. Commands, events and outbox need the same number, and control one."
        )
    return Layout(counts["events"], str(found["events"].topic_id))
