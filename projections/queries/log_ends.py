"""Where the log ends, asked over one connection that is opened when first needed."""

import threading
import time
from collections import Counter
from collections.abc import Mapping

from confluent_kafka import Consumer, KafkaException

from remit.kernel.partition.tail import claims_to_count
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision
from remit.streams import log
from remit.streams.kafka import topics
from remit.streams.settings import Settings

_LAST_OFFSETS = 4  # markers take some


class Ends:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._lock = settings, threading.Lock()
        self._consumer: Consumer | None = None
        self._partitions = 0
        self._lows: dict[int, int] = {}
        self._counted: dict[int, tuple[int, int]] = {}  # an end, and the decisions before it

    def now(self) -> dict[int, int]:
        """With any open transaction, whose decisions may have been answered already."""
        with self._lock:
            if self._consumer is None:
                self._partitions = topics.describe(self._settings).partitions
                self._consumer = log.reader(self._settings, committed=False, wait_ms=1)
            topic = self._settings.topic("events")
            try:
                spans = [log.span_of(self._consumer, topic, n) for n in range(self._partitions)]
            except KafkaException:
                raise topics.Unreachable(self._settings) from None
            self._lows = {number: low for number, (low, _) in enumerate(spans)}
            return {number: end for number, (_, end) in enumerate(spans)}

    def decisions_before(self, ends: Mapping[int, int]) -> dict[int, int]:
        """How many have been answered in each partition, by its last records.

        Offsets cannot tell, since a new owner appends an aborted tail again beyond these ends.
        """
        with self._lock:
            moved = {n: end for n, end in ends.items() if self._counted.get(n, (0, 0))[0] != end}
            counts = self._count(moved)
            self._counted |= {number: (end, counts[number]) for number, end in moved.items()}
            return {number: count for number, (_, count) in self._counted.items()}

    def _count(self, ends: Mapping[int, int]) -> Counter[int]:
        assert self._consumer is not None, "`now` gave the ends"
        starts = {n: max(end - _LAST_OFFSETS, self._lows[n]) for n, end in ends.items()}
        counts, give_up_s = Counter[int](), time.monotonic() + topics.TIMEOUT_S
        try:
            for batch in log.read_with(
                self._consumer, self._settings.topic("events"), starts, ends
            ):
                if time.monotonic() > give_up_s:
                    raise topics.Unreachable(self._settings)
                for record in filter(claims_to_count, batch):
                    count = decode(record.value, Decision).index + 1
                    counts[record.partition] = max(counts[record.partition], count)
        except KafkaException:
            raise topics.Unreachable(self._settings) from None
        except log.LostRecords:  # trimmed since `now`, to the last decision at most
            self._lows = log.beginnings(self._settings, "events", list(self._lows))
            if any(self._lows[number] > start for number, start in starts.items()):
                return self._count(ends)
            raise
        return counts

    def close(self) -> None:
        with self._lock:
            if self._consumer is not None:
                self._consumer.close()
                self._consumer = None
