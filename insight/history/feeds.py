"""Where the index reads the log: from Kafka, unless a test gives it another feed."""

from collections.abc import Iterator, Mapping
from typing import Protocol

from remit.kernel.memory import MemoryLog
from remit.schemas.envelopes import Record
from remit.streams import log
from remit.streams.kafka import topics
from remit.streams.settings import Settings

CONTROL = -1  # stands among the partitions for the control topic


class Feed(Protocol):
    name: str  # differs for a log that was deleted and made again

    def since(self, starts: Mapping[int, int]) -> Iterator[tuple[int, list[Record]]]:
        """Batches, each with its partition. No decision comes before the control that it used."""


class KafkaFeed:
    def __init__(self, settings: Settings) -> None:
        self._settings, layout = settings, topics.describe(settings)
        self._partitions = list(range(layout.partitions))
        self.name = f"{settings.namespace}-{layout.events_id.encode().hex()}"

    def since(self, starts: Mapping[int, int]) -> Iterator[tuple[int, list[Record]]]:
        settings = self._settings
        stops = log.ends(settings, "events", self._partitions)
        first, last = {0: starts.get(CONTROL, 0)}, log.ends(settings, "control", [0])
        for batch in log.read(settings, "control", first, last):
            yield CONTROL, batch
        for batch in log.read(settings, "events", {n: starts.get(n, 0) for n in stops}, stops):
            for number in {record.partition for record in batch}:
                yield number, [record for record in batch if record.partition == number]


class MemoryFeed:
    """The log of `remit.testing`."""

    def __init__(self, memory: MemoryLog) -> None:
        self._memory, self.name = memory, memory.namespace

    def since(self, starts: Mapping[int, int]) -> Iterator[tuple[int, list[Record]]]:
        news = [(n, each[starts.get(n, 0) :]) for n, each in enumerate(self._memory.events)]
        yield CONTROL, self._memory.control_records[starts.get(CONTROL, 0) :]
        yield from news
