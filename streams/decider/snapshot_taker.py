"""When to take a snapshot, and taking it on a thread of its own so that no write waits for it."""

import logging
import os
import threading
import time
from collections.abc import Iterator

from remit.streams.decider.snapshots import WORTHWHILE, Snapshots
from remit.streams.decider.sqlite_store import SqliteStore

_log = logging.getLogger("remit.decider")

_PART_BYTES = 1 << 20  # malloc keeps a few times this for each thread that has held a part
# A file larger than this waits for more decisions in proportion, so each bears the same cost.
_SMALL_BYTES = 5 << 20


class Snapshotter:
    """The owner calls `consider` between transactions, and `close` before it closes the store."""

    def __init__(self, snapshots: Snapshots, store: SqliteStore, every_s: float) -> None:
        self._snapshots, self._store, self._every_s = snapshots, store, every_s
        self._thread: threading.Thread | None = None
        self._is_closed = False
        self._next_s = time.monotonic() + every_s

    def consider(self) -> None:
        if self._thread:
            if self._thread.is_alive():
                return
            self._thread = None
            self._store.thaw()
        if time.monotonic() < self._next_s:
            return
        wanted = WORTHWHILE * max(1, os.fstat(self._store.file.fileno()).st_size / _SMALL_BYTES)
        if (decisions := self._store.position.index) >= self._snapshots.covered + wanted:
            self._store.freeze()
            self._thread = threading.Thread(target=self._take, args=(decisions,), daemon=True)
            self._thread.start()

    def close(self) -> None:
        self._is_closed = True

    def _take(self, decisions: int) -> None:
        try:
            self._snapshots.save(decisions, self._parts())
        except Exception as error:  # each blob store has errors of its own
            if not self._is_closed:
                _log.warning("A snapshot failed, and will be tried again: %s", error)
        self._next_s = time.monotonic() + self._every_s

    def _parts(self) -> Iterator[bytes]:
        yield from iter(lambda: self._store.file.read(_PART_BYTES), b"")
        if self._is_closed:
            raise InterruptedError("closing a store writes to its file, so this copy may be torn")
