"""What deciders say of their own health, for a doctor on another machine that has no key.

A report is the metadata of an offset that the decider commits in its group. So it needs no disk,
no blob store and no direct route, any of which may be the trouble. The offset is that of the next
command, which lets Kafka's own tools show a decider's lag. No decider ever resumes from it.
"""

from collections.abc import Iterator

import msgspec
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition

from remit.schemas.errors import RemitError
from remit.streams.kafka import clients, decider_group
from remit.streams.kafka.topics import TIMEOUT_S
from remit.streams.settings import Settings

EVERY_S = 2


class Report(msgspec.Struct, frozen=True):
    """Of one partition."""

    member: str
    host: str
    at_ms: int
    free_bytes: int | None  # on the disk of REMIT_HOME
    trouble: str | None
    is_passing: bool  # the trouble is only a takeover, which has had no setback


def as_offset(settings: Settings, number: int, next_command: int, report: Report) -> TopicPartition:
    said = msgspec.json.encode(report).decode()
    return TopicPartition(settings.topic("commands"), number, next_command, said)


def reports(settings: Settings) -> dict[int, Report]:
    """By partition, from the deciders that are in the group now. Release 0.1.0 makes none."""
    members = {member.member_id for member in decider_group.members(settings)}
    found = _all_reports(settings) if members else ()
    return {number: report for number, report in found if report.member in members}


def _all_reports(settings: Settings) -> Iterator[tuple[int, Report]]:
    admin, group = clients.admin(settings), decider_group.decider_group(settings)
    asked = admin.list_consumer_group_offsets(
        [ConsumerGroupTopicPartitions(group)], request_timeout=TIMEOUT_S
    )
    try:
        offsets = asked[group].result().topic_partitions
    except KafkaException as error:
        raise RemitError(f"Cannot read the deciders' reports: {error.args[0].str()}") from None
    for each in offsets:
        try:
            yield each.partition, msgspec.json.decode(each.metadata or "", type=Report)
        except msgspec.DecodeError:
            continue  # someone has reset the group's offsets, and the next report will replace it
