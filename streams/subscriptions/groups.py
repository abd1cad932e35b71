"""A subscriber group's place in Kafka: it does not expire, and its loss does not go unseen.

Kafka forgets a group that is away for `offsets.retention.minutes`, and a forgotten group looks
just like a new one. So each commit asks for a retention of its own, and a second Kafka group,
the marker, records that the first has begun. Both need only a subscriber's ACLs.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import CommitFailedError, GroupAuthorizationFailedError
from aiokafka.protocol.commit import OffsetCommitRequest

from remit.schemas.errors import RemitError
from remit.streams.kafka import clients
from remit.streams.log import LostRecords
from remit.streams.settings import Settings

RETENTION_MS = 100 * 365 * 86_400_000


def group_id(settings: Settings, group: str) -> str:
    return f"{settings.namespace}.subscribers.{group}"


def marker_id(settings: Settings, group: str) -> str:
    return f"{settings.namespace}.readers.begun.{group}"


def keep_commits(reader: AIOKafkaConsumer) -> None:
    """Kafka's protocol lets a commit name its own retention, but aiokafka has no setting for it."""
    coordinator = reader._coordinator
    send = coordinator._send_req

    async def send_with_retention(request: Any) -> Any:
        if isinstance(request, OffsetCommitRequest):
            request._retention_time = RETENTION_MS
        return await send(request)

    coordinator._send_req = send_with_retention


async def begin(
    settings: Settings, group: str, reader: AIOKafkaConsumer, start: Mapping[TopicPartition, int]
) -> None:
    """Save a new group's start, and refuse an old one that has lost its place.

    The marker is read first and written last, so a crash or a second member cannot make a new
    group look lost.
    """
    mark = TopicPartition(settings.topic("control"), 0)
    try:
        async with clients.async_consumer(settings, group_id=marker_id(settings, group)) as marker:
            keep_commits(marker)
            marker.assign([mark])
            has_begun, saved = await _saved(marker, [mark]), await _saved(reader, start)
            if not (has_begun or saved):
                with suppress(CommitFailedError):  # the group has a member, who has done this
                    await reader.commit(dict(start))
            if not has_begun:
                await marker.commit({mark: 0})
    except GroupAuthorizationFailedError as error:
        raise RemitError(
            f"This Kafka user may not read the group {error.args[0]}. "
            "Give it the ACLs of a subscriber."
        ) from None
    if (has_begun or saved) and (missing := start.keys() - saved):
        raise lost_place(settings, group, missing)


def lost_place(settings: Settings, group: str, where: Iterable[TopicPartition]) -> LostRecords:
    numbers = ", ".join(map(str, sorted(each.partition for each in where)))
    return LostRecords(
        f"The group {group} has run before, but Kafka no longer holds its place (partitions: "
        f"{numbers}). It was deleted, or was away for longer than offsets.retention.minutes. "
        "Choose a time before it stopped, and drop repeats by id. Then subscribe under a new "
        "group name with since=TIME, or set its place with: kafka-consumer-groups.sh "
        f"--reset-offsets --group {group_id(settings, group)} --topic {settings.topic('events')} "
        "--to-datetime TIME --execute"
    )


async def _saved(reader: AIOKafkaConsumer, where: Iterable[TopicPartition]) -> set[TopicPartition]:
    """In one request, since another member may be saving them all at this moment."""
    return set(await reader._coordinator.fetch_committed_offsets(list(where)))
