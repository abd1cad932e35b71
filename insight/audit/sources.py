"""A namespace as an audit reads it, whether from a cluster or from an export."""

from collections.abc import Iterator
from itertools import chain
from typing import Literal, Protocol, get_args

from remit.insight.audit.faults import Fault, Flaw
from remit.schemas.envelopes import Record
from remit.storage.archive import Archived
from remit.storage.blobs import Blobs
from remit.storage.seals import Seal, stored_seals
from remit.streams import log, whole_log
from remit.streams.checks import blob_store
from remit.streams.kafka import topics
from remit.streams.settings import Settings

Kept = Literal["events", "commands", "control"]  # the outbox holds only hints and lapsed leases


class Source(Protocol):
    namespace: str
    partitions: int
    blobs: Blobs | None
    seals: list[Seal]
    ends: dict[int, int]  # of the events, as offsets

    def records(self, topic: Kept, partition: int) -> Iterator[Record]: ...


class Cluster:
    """The events as they stand now. All else is read later, so it holds whatever they name."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.namespace = settings, settings.namespace
        self._archive = log.Archive(settings)
        self.partitions = topics.partitions_in_use(settings)
        has_store = settings.blobs or (settings.home / "blobs").exists()
        if has_store:
            blob_store.prove(settings)
        self.blobs = settings.vault().blobs if has_store and any(self._ends().values()) else None
        self.seals = stored_seals(self.blobs, self.namespace) if self.blobs else []
        # Taken after the seals, and past open transactions, so that no seal can be ahead of it.
        self.ends = self._ends()

    def _ends(self) -> dict[int, int]:
        return log.ends(self._settings, "events", list(range(self.partitions)))

    def records(self, topic: Kept, partition: int, start: int = 0) -> Iterator[Record]:
        settings, starts = self._settings, {partition: start}
        if topic == "events":
            return whole_log.decisions(settings, starts, self.ends)
        stops = log.ends(settings, topic, [partition])
        return chain.from_iterable(log.read(settings, topic, starts, stops))

    def archive_faults(self, partition: int) -> Iterator[Fault]:
        """Each file that is missing or changed, even while Kafka still holds its records."""
        for topic in get_args(Archived) if self.blobs else ():
            low = log.beginnings(self._settings, topic, [partition])[partition]
            for damage in self._archive.of(topic, partition).damage(low):
                yield Fault(Flaw.BAD_ARCHIVE, str(damage), partition)
