"""Deleting from Kafka what the archive holds. Any doubt keeps the records.

Kafka always keeps the last record of the last trimmed segment. So a partition never loses its
last decision, nor the uncommitted tail, which lies after that.
"""

from contextlib import closing
from itertools import chain, takewhile, zip_longest

from confluent_kafka import KafkaException, TopicPartition

from remit.insight.archiver.copying import without_command
from remit.schemas.errors import RemitError
from remit.storage.archive import ArchiveDamaged, Segments
from remit.streams import log
from remit.streams.kafka.admin import Admin
from remit.streams.settings import Settings


def trim(settings: Settings, events: Segments, commands: Segments, before_ms: int) -> None:
    """Trim whole segments whose decisions are all this old, and the commands that they answer."""
    low = _beginning(settings, events)
    if not (old := list(takewhile(lambda it: it.newest_ms <= before_ms, events.between(low)))):
        return
    _trim_to(settings, events, low, old[-1].end - 1)
    if archived := commands.last():
        answered = min(old[-1].next_command, archived.end)
        _trim_to(settings, commands, _beginning(settings, commands), answered - 1)


def _beginning(settings: Settings, segments: Segments) -> int:
    return log.beginnings(settings, segments.topic, [segments.partition])[segments.partition]


def _trim_to(settings: Settings, segments: Segments, low: int, keep_from: int) -> None:
    if keep_from <= low:
        return
    _require_copy(settings, segments, low, keep_from)
    _delete(settings, TopicPartition(settings.topic(segments.topic), segments.partition, keep_from))


def _delete(settings: Settings, where: TopicPartition) -> None:
    try:
        Admin(settings).ask(
            lambda it, wait_s: it.delete_records([where], request_timeout=wait_s)[where]
        )
    except KafkaException as error:
        raise RemitError(
            f"Kafka will not trim {where.topic}: {error.args[0].str()}. "
            "The archiver's Kafka user needs Delete on that topic."
        ) from None


def _require_copy(settings: Settings, segments: Segments, start: int, stop: int) -> None:
    """Read the files back from the store, and compare each record with Kafka's own."""
    number, topic = segments.partition, segments.topic
    copies = (
        (record, segment)
        for segment in segments.between(start, stop)
        for record in segments.records(segment)
        if start <= record.offset < stop
    )
    with closing(log.read(settings, topic, {number: start}, {number: stop})) as batches:
        for record, found in zip_longest(chain.from_iterable(batches), copies):
            if found is None:
                raise ArchiveDamaged(f"in {segments.folder}", f"lacks offset {record.offset}")
            copy, segment = found
            if record and record.offset in segment.withheld:
                record = without_command(record, topic)
            if record != copy:
                path = segments.folder + segment.file
                raise ArchiveDamaged(path, f"differs from Kafka at offset {copy.offset}")
