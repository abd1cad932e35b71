"""One partition of the events topic, with Kafka's epochs, transactions and markers."""

import asyncio
from dataclasses import dataclass, field

from tests.simulation.loop import later

TRANSACTION_TIMEOUT_S = 15


@dataclass(eq=False)
class _Transaction:
    start: int
    records: list = field(default_factory=list)
    is_committed: bool = False


class EventsPartition:
    """`on_commit` is a stock `read_committed` consumer that has been there from the start."""

    def __init__(self, on_commit):
        self._on_commit = on_commit
        self._entries = []  # each record with its transaction, or None for a marker
        self._epoch, self._open = 0, None
        self.has_news = asyncio.Event()

    @property
    def end(self):
        return len(self._entries)

    @property
    def stable_end(self):
        return self._open.start if self._open else self.end

    def fence(self):
        """Abort the open transaction, and return the only epoch that may now write."""
        self._epoch += 1
        if self._open:
            self._mark()
        return self._epoch

    def append(self, epoch, records):
        """Return where the last one landed."""
        self._require(epoch)
        if not self._open:
            self._open = _Transaction(self.end)
            later(TRANSACTION_TIMEOUT_S, self._expire, self._open)
        for record in records:
            self._open.records.append(stored := record._replace(offset=self.end))
            self._entries.append((stored, self._open))
        return self.end - 1

    def commit(self, epoch):
        self._require(epoch)
        transaction = self._open
        transaction.is_committed = True
        self._mark()
        self._on_commit(transaction.records)

    def read(self, start, stop, *, committed):
        stop = min(stop, self.stable_end) if committed else stop
        entries = filter(None, self._entries[start:stop])
        return [record for record, its in entries if its.is_committed or not committed]

    def _require(self, epoch):
        if epoch != self._epoch:
            raise ConnectionError("fenced by a newer producer")

    def _expire(self, transaction):
        if transaction is self._open:
            self.fence()

    def _mark(self):
        self._entries.append(None)
        self._open = None
        self.has_news.set()
        self.has_news.clear()
