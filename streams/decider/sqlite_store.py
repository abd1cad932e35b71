"""A partition's rows in SQLite. The file is only a cache of the log, and may be deleted."""

import dataclasses
import itertools
import os
import sqlite3
import time
import zlib
from pathlib import Path
from urllib.parse import quote

import msgspec

from remit.kernel.decide import KERNEL_VERSION
from remit.kernel.partition.ledger import Position
from remit.kernel.partition.ports import Address
from remit.kernel.state.remains import is_closed, remains
from remit.kernel.state.session import KINDS, Changes, Head, Row, Seen
from remit.schemas.hashing import digest

MAX_NUDGED = 10_000  # a worker would drop any more; their own timers order them again

_FLUSH_ROWS = 8_000
_MOST_RECENT = 2 * _FLUSH_ROWS
_FLUSH_BYTES = 8 << 20
_FLUSH_S = 2.0
_NEVER = 2**62
_SHRUNK_ROWS = 2 * _FLUSH_ROWS  # in one flush, so closed sessions shrink faster than rows come

_FORMAT = 4
_AWAITS_WORKER, _IS_LEASED = 1, 2

_TABLES = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA cache_size = -4096;
CREATE TABLE IF NOT EXISTS rows (
    session TEXT, kind TEXT, key TEXT, body BLOB, due_ms INT, worker INT, forget_ms INT,
    UNIQUE (session, kind, key)
);
CREATE INDEX IF NOT EXISTS timers ON rows (due_ms) WHERE due_ms IS NOT NULL;
CREATE INDEX IF NOT EXISTS timers_by_session ON rows (session, kind, key) WHERE due_ms IS NOT NULL;
CREATE INDEX IF NOT EXISTS with_workers ON rows (worker) WHERE worker > 0;
CREATE INDEX IF NOT EXISTS forgetting ON rows (forget_ms) WHERE forget_ms IS NOT NULL;
CREATE TABLE IF NOT EXISTS shrinking (session TEXT PRIMARY KEY, kind TEXT, key TEXT);
CREATE TABLE IF NOT EXISTS position (only INT PRIMARY KEY, body BLOB);
"""


def state_version() -> str:
    """Changes with any row's fields, so that a new release never reads an old release's file."""
    shapes = (f"{kind}{row.__struct_fields__}" for kind, row in sorted(KINDS.items()))
    return digest("remit.state", f"{KERNEL_VERSION}.{_FORMAT}", *shapes)[:4].hex()


def file_of(home: Path, events_id: str, partition: int) -> Path:
    return home / "decider" / f"{quote(events_id, safe='')}-{state_version()}-{partition}.db"


class SqliteStore:
    """Changed rows wait in memory, so a busy row is written once for many decisions.

    A search must write them first, but SQLite commits only in `flush`, which is called between
    Kafka's transactions. So the file never holds anything that the log has not committed.
    """

    def __init__(self, path: Path) -> None:
        self._attach(path)
        self._decoders = {kind: msgspec.msgpack.Decoder(row) for kind, row in KINDS.items()}
        self._changed: dict[tuple[str, str, str], Row | None] = {}
        self._recent: dict[tuple[str, str, str], Row | None] = {}
        self._bytes, self._flushed_s = 0, time.monotonic()
        self.next_due_ms = 0  # never later than the earliest timer

    def _attach(self, path: Path) -> None:
        self.path, self._db = _open(path)
        # Open for as long as the database, since closing any descriptor would drop its lock.
        self.file = self.path.open("rb", buffering=0)
        self.log_offset, self._position = _saved_position(self._db)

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
        row: Row | None = self._decoders[kind].decode(_checked(found[0])) if found else None
        if len(self._recent) < _MOST_RECENT:
            self._recent[address] = row
        return row

    def write(self, session: str, changes: Changes) -> None:
        for (kind, key), row in changes.items():
            self._changed[session, kind, key] = row
            if row is not None and row.due_ms is not None and row.due_ms < self.next_due_ms:
                self.next_due_ms = row.due_ms

    def committed(self, position: Position, log_offset: int, size: int) -> None:
        """All that was written is in the log before `log_offset`, and took `size` bytes there."""
        self._position, self.log_offset = dataclasses.replace(position), log_offset
        self._bytes += size
        self.flush_if_due()

    def flush_if_due(self) -> None:
        is_large = len(self._changed) > _FLUSH_ROWS or self._bytes > _FLUSH_BYTES
        if is_large or time.monotonic() > self._flushed_s + _FLUSH_S:
            self.flush()

    def due(self, now_ms: int, limit: int) -> list[Address]:
        if now_ms < self.next_due_ms:
            return []
        self._write()
        query = "SELECT session, kind, key, due_ms FROM rows WHERE due_ms IS NOT NULL"
        first = self._db.execute(f"{query} ORDER BY due_ms LIMIT ?", (limit,)).fetchall()
        self.next_due_ms = first[0][3] if first else _NEVER
        return [Address(*row[:3]) for row in first if row[3] <= now_ms]

    def rows_in(self, session: str) -> list[tuple[str, str]]:
        self._write()
        query = "SELECT kind, key FROM rows WHERE session = ? ORDER BY kind, key"
        return self._db.execute(query, (session,)).fetchall()

    def timers_in(self, session: str) -> list[tuple[str, str]]:
        self._write()
        query = "SELECT kind, key FROM rows INDEXED BY timers_by_session WHERE session = ?"
        query += " AND due_ms IS NOT NULL ORDER BY kind, key LIMIT 2"
        return self._db.execute(query, (session,)).fetchall()

    def awaiting_worker(self) -> list[Address]:
        return self._with_workers(_AWAITS_WORKER)

    def leased(self) -> list[Address]:
        return self._with_workers(_IS_LEASED)

    def _with_workers(self, how: int) -> list[Address]:
        self._write()
        query = "SELECT session, kind, key FROM rows WHERE worker > 0 AND worker = ? LIMIT ?"
        return [Address(*row) for row in self._db.execute(query, (how, MAX_NUDGED))]

    def _write(self) -> None:
        if not self._changed:
            return
        changed = self._changed.items()
        kept = (
            (*at, _summed(row), row.due_ms, _with_worker(row), _forget_ms(row))
            for at, row in changed
            if row is not None
        )
        self._db.executemany("REPLACE INTO rows VALUES (?, ?, ?, ?, ?, ?, ?)", kept)
        self._db.executemany(
            "DELETE FROM rows WHERE session = ? AND kind = ? AND key = ?",
            (at for at, row in changed if row is None),
        )
        self._db.executemany(
            "INSERT OR IGNORE INTO shrinking VALUES (?, '', '')",
            (at[:1] for at, row in changed if at[1] == Head.kind and is_closed(row)),
        )
        self._recent, self._changed = self._changed, {}

    def _shrink(self) -> None:
        """Cut the rows of closed sessions down. `shrinking` has how far each session has got."""
        room = _SHRUNK_ROWS
        query = "SELECT kind, key FROM rows WHERE session = ? AND (kind, key) > (?, ?)"
        query += " ORDER BY kind, key LIMIT ?"
        for session, *at in self._db.execute("SELECT * FROM shrinking LIMIT ?", (room,)).fetchall():
            rows = self._db.execute(query, (session, *at, room)).fetchall()
            for kind, key in rows:
                if (left := remains(self.get, session, kind, key)) != self.get(session, kind, key):
                    self._changed[session, kind, key] = left
            if not (room := room - len(rows)):
                self._db.execute("REPLACE INTO shrinking VALUES (?, ?, ?)", (session, *rows[-1]))
                break
            self._db.execute("DELETE FROM shrinking WHERE session = ?", (session,))
        self._write()

    def flush(self) -> None:
        self._write()
        self._shrink()
        if self._db.in_transaction:
            with self._db as db:
                db.execute("DELETE FROM rows WHERE forget_ms <= ?", (self._position.now_ms,))
                saved = _summed((self.log_offset, self._position))
                db.execute("REPLACE INTO position VALUES (0, ?)", (saved,))
            self._bytes, self._flushed_s = 0, time.monotonic()

    def shed(self) -> None:
        """Keep no row in memory, since a process may be replaying many partitions at once."""
        self.flush()
        self._recent = {}

    def freeze(self) -> None:
        """Until `thaw`, `file` holds all that is committed now, and changes go beside it."""
        self.flush()
        self._db.executescript("PRAGMA wal_checkpoint(TRUNCATE); PRAGMA wal_autocheckpoint = 0;")
        self.file.seek(0)

    def thaw(self) -> None:
        self._db.execute("PRAGMA wal_autocheckpoint = 1000")

    def adopt(self, other: "SqliteStore") -> None:
        """Take its file, all at once or not at all. Only before either has had a row written."""
        os.fsync(other.file.fileno())
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # or the new file would inherit it
        other.path.replace(self.path)  # while both are locked
        self.close()
        other.close()
        self._attach(self.path)

    def close(self) -> None:
        """Whatever was not flushed is dropped, since it may not have been committed."""
        self._db.close()
        self.file.close()

    def discard(self) -> None:
        delete_file(self.path)


def _open(path: Path) -> tuple[Path, sqlite3.Connection]:
    """Lock the file, or else one beside it.

    Deciders may share a folder, and a frozen one that wakes would write old rows over new.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    for number in itertools.count():
        spare = path.with_suffix(f".{number}.db") if number else path
        try:
            return spare, _connect(spare)
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF != sqlite3.SQLITE_BUSY:
                delete_file(spare)
                return spare, _connect(spare)
    raise AssertionError("unreachable")


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=0, check_same_thread=False)  # one thread at a time
    try:
        db.executescript(_TABLES)
        _saved_position(db)
    except BaseException:
        db.close()
        raise
    return db


def delete_file(path: Path) -> None:
    for file in (path, Path(f"{path}-wal")):
        file.unlink(missing_ok=True)


def _saved_position(db: sqlite3.Connection) -> tuple[int, Position]:
    saved = db.execute("SELECT body FROM position").fetchone()
    if saved is None:
        return 0, Position()
    return msgspec.msgpack.decode(_checked(saved[0]), type=tuple[int, Position])


def _summed(value: object) -> bytes:
    """SQLite does not notice a changed byte in a row, and one could turn a receipt into a to-do."""
    body = msgspec.msgpack.encode(value)
    return zlib.crc32(body).to_bytes(4) + body


def _checked(stored: object) -> bytes:
    if not isinstance(stored, bytes) or zlib.crc32(stored[4:]).to_bytes(4) != stored[:4]:
        raise sqlite3.DatabaseError("a row of the decider's file is damaged")
    return stored[4:]


def _with_worker(row: Row) -> int:
    return _IS_LEASED if row.is_leased else _AWAITS_WORKER if row.awaits_worker else 0


def _forget_ms(row: Row) -> int | None:
    return row.forget_ms if type(row) is Seen else None
