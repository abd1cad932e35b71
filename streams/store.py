"""A partition's rows in SQLite. The file is only a cache of the log, and may be deleted."""

import dataclasses
import sqlite3
import time
from pathlib import Path

import msgspec

from remit.kernel.decide import KERNEL_VERSION
from remit.kernel.ledger import Position
from remit.kernel.ports import Address
from remit.kernel.state import KINDS, Changes, Row, Seen
from remit.schemas.hashing import digest

_FLUSH_ROWS = 8_000
_FLUSH_BYTES = 8 << 20
_FLUSH_S = 2.0
_NEVER = 2**62

_TABLES = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -4096;
CREATE TABLE IF NOT EXISTS rows (
    session TEXT, kind TEXT, key TEXT, body BLOB, due_ms INT, awaits_worker INT, forget_ms INT,
    UNIQUE (session, kind, key)
);
CREATE INDEX IF NOT EXISTS timers ON rows (due_ms) WHERE due_ms IS NOT NULL;
CREATE INDEX IF NOT EXISTS awaiting ON rows (awaits_worker) WHERE awaits_worker;
CREATE INDEX IF NOT EXISTS forgetting ON rows (forget_ms) WHERE forget_ms IS NOT NULL;
CREATE TABLE IF NOT EXISTS position (only INT PRIMARY KEY, log_offset INT, body BLOB);
"""


def state_version() -> str:
    """Changes with any row's fields, so that a new release never reads an old release's file."""
    shapes = (f"{kind}{row.__struct_fields__}" for kind, row in sorted(KINDS.items()))
    return digest("remit.state", str(KERNEL_VERSION), *shapes)[:4].hex()


class SqliteStore:
    """Changed rows wait in memory, so a busy row is written once for many decisions.

    Only `committed` and the two searches write to the file. All three are called between
    transactions, so it never holds anything that the log does not.
    """

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._db = sqlite3.connect(path)
        self._db.executescript(_TABLES)
        self._decoders = {kind: msgspec.msgpack.Decoder(row) for kind, row in KINDS.items()}
        self._changed: dict[tuple[str, str, str], Row | None] = {}
        self._recent: dict[tuple[str, str, str], Row | None] = {}
        self._bytes, self._flushed_s = 0, time.monotonic()
        self.next_due_ms = 0  # never later than the earliest timer
        saved = self._db.execute("SELECT log_offset, body FROM position").fetchone()
        self.log_offset: int = saved[0] if saved else 0
        self._position = msgspec.msgpack.decode(saved[1], type=Position) if saved else Position()

    @property
    def position(self) -> Position:
        return dataclasses.replace(self._position)

    def get(self, session: str, kind: str, key: str) -> Row | None:
        address = session, kind, key
        if address in self._changed:
            return self._changed[address]
        if address in self._recent:
            return self._recent[address]
        query = "SELECT body FROM rows WHERE session = ? AND kind = ? AND key = ?"
        found = self._db.execute(query, address).fetchone()
        return self._decoders[kind].decode(found[0]) if found else None

    def write(self, session: str, changes: Changes) -> None:
        for (kind, key), row in changes.items():
            self._changed[session, kind, key] = row
            if row is not None and row.due_ms is not None and row.due_ms < self.next_due_ms:
                self.next_due_ms = row.due_ms

    def committed(self, position: Position, log_offset: int, size: int) -> None:
        """All that was written is in the log before `log_offset`, and took `size` bytes there."""
        self._position, self.log_offset = dataclasses.replace(position), log_offset
        self._bytes += size
        is_large = len(self._changed) > _FLUSH_ROWS or self._bytes > _FLUSH_BYTES
        if is_large or time.monotonic() > self._flushed_s + _FLUSH_S:
            self.flush()

    def due(self, now_ms: int, limit: int) -> list[Address]:
        if now_ms < self.next_due_ms:
            return []
        self.flush()
        query = "SELECT session, kind, key, due_ms FROM rows WHERE due_ms IS NOT NULL"
        first = self._db.execute(f"{query} ORDER BY due_ms LIMIT ?", (limit,)).fetchall()
        self.next_due_ms = first[0][3] if first else _NEVER
        return [Address(*row[:3]) for row in first if row[3] <= now_ms]

    def awaiting_worker(self) -> list[Address]:
        self.flush()
        query = "SELECT session, kind, key FROM rows WHERE awaits_worker"
        return [Address(*row) for row in self._db.execute(query)]

    def flush(self) -> None:
        if not self._changed:
            return
        encode, changed = msgspec.msgpack.encode, self._changed.items()
        kept = (
            (*at, encode(row), row.due_ms, row.awaits_worker, _forget_ms(row))
            for at, row in changed
            if row is not None
        )
        with self._db as db:
            db.executemany("REPLACE INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)", kept)
            db.executemany(
                "DELETE FROM rows WHERE session = ? AND kind = ? AND key = ?",
                (at for at, row in changed if row is None),
            )
            db.execute("DELETE FROM rows WHERE forget_ms <= ?", (self._position.now_ms,))
            saved = self.log_offset, encode(self._position)
            db.execute("REPLACE INTO position VALUES (0, ?, ?)", saved)
        self._recent, self._changed = self._changed, {}
        self._bytes, self._flushed_s = 0, time.monotonic()

    def close(self) -> None:
        """Whatever was not flushed is dropped, since it may not have been committed."""
        self._db.close()


def _forget_ms(row: Row) -> int | None:
    return row.forget_ms if type(row) is Seen else None
