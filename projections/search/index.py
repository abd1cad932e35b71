"""The index's SQLite file, and keeping it up with the log. It is a cache, and safe to delete."""

import math
import sqlite3
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from confluent_kafka import KafkaException
from filelock import FileLock, Timeout

from remit.projections.projection import ViewBehind
from remit.projections.search import renames
from remit.projections.search.writing import OPERATIONS, Writer, json_list
from remit.schemas.envelopes import Record
from remit.schemas.errors import RemitError, explain_os_error
from remit.schemas.hashing import digest
from remit.storage.archive import deletions_in
from remit.streams import log
from remit.streams.attestation_check import UNATTESTED, AttestationCheck
from remit.streams.kafka import topics
from remit.streams.settings import Settings

_FORMAT = 2
_RECORDS_AT_ONCE, _BYTES_AT_ONCE = 10_000, 8 << 20
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE positions (partition INTEGER PRIMARY KEY, next INT, decisions INT);
    CREATE TABLE owners (session TEXT PRIMARY KEY, owner TEXT) WITHOUT ROWID;
    CREATE TABLE operations (
        id INTEGER PRIMARY KEY, key TEXT UNIQUE, time_ms INT, session TEXT, tool TEXT, agent TEXT,
        outcome TEXT, approvers TEXT, is_unread INT, stored BLOB);
    CREATE INDEX by_time ON operations (time_ms, key, tool, agent, outcome, approvers, session);
    CREATE INDEX unread ON operations (key) WHERE is_unread;
    CREATE VIRTUAL TABLE terms USING fts5 (
        text, content = '', detail = none, columnsize = 0, tokenize = ascii);
    CREATE TABLE hints (hint INT, key_id TEXT, PRIMARY KEY (hint, key_id)) WITHOUT ROWID;
    CREATE TABLE hint_key (digest BLOB);
"""

Progress = Callable[[float], None]  # told the share of the log that has been read


class SearchIndex:
    """Any number of threads and processes may share one file. Every method blocks."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.vault, layout = settings, settings.vault(), topics.describe(settings)
        self._archive = settings.blobs_url, settings.namespace, layout.events_id
        self._partitions = list(range(layout.partitions))
        self._attestations = AttestationCheck.of(settings)
        of = digest("remit.search", layout.events_id, f"{_FORMAT}.{OPERATIONS.version}")[:6].hex()
        self.path = settings.home / "index" / f"{settings.namespace}-{of}.sqlite"

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        if not self.path.exists():
            self._create()
        try:
            with closing(sqlite3.connect(self.path, 60, check_same_thread=False)) as db:
                db.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
                yield db
        except sqlite3.DatabaseError as error:
            raise ViewBehind(
                f"The search index cannot be used: {error}. If its disk has room, delete the "
                "folder `index` in REMIT_HOME, and it is made again."
            ) from error

    def _create(self) -> None:
        folder, draft = self.path.parent, self.path.with_suffix(".new")
        advice = "Set REMIT_HOME to a folder that can be written."
        with explain_os_error(f"Cannot index in {folder}", advice):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            with FileLock(self.path.with_suffix(".creating")):
                if not self.path.exists():
                    draft.unlink(missing_ok=True)
                    with closing(sqlite3.connect(draft)) as db:
                        db.executescript(_SCHEMA + renames.SCHEMA)
                    draft.rename(self.path)

    def catch_up(self, within_s: float = math.inf, progress: Progress = lambda _: None) -> None:
        """Read all that is decided by now. After `ViewBehind`, the next call goes on from there."""
        until_s = time.monotonic() + within_s
        lock = FileLock(self.path.with_suffix(".writing"), -1 if math.isinf(within_s) else within_s)
        with self.connect() as db:
            try:
                ends = log.ends(self.settings, "events", self._partitions)
                with lock:
                    is_level = self._follow(db, ends, until_s, progress)
            except Timeout:  # another is indexing, and may have come far enough
                is_level = _share_read(db, ends) == 1
            except KafkaException:
                raise topics.Unreachable(self.settings) from None
            if not is_level:
                raise ViewBehind(
                    f"The search index has read {min(_share_read(db, ends), 0.99):.0%} of the log. "
                    "Search again, and it goes on."
                )

    def _follow(
        self, db: sqlite3.Connection, ends: Mapping[int, int], until_s: float, progress: Progress
    ) -> bool:
        db.execute("PRAGMA cache_size = -32000")  # in KiB
        _forget_deleted(db, deletions_in(*self._archive))
        writer, starts = Writer(db, self.vault), dict.fromkeys(ends, 0) | _positions(db)
        records, size = list[Record](), 0
        if any(starts[number] < end for number, end in ends.items()):  # as after every release
            renames.follow(db, self.settings)
        try:
            for batch in log.read(self.settings, "events", starts, ends):
                self._require_attested(batch)
                records += batch
                size += sum(len(record.value) for record in batch)
                is_late = time.monotonic() > until_s
                if is_late or len(records) >= _RECORDS_AT_ONCE or size >= _BYTES_AT_ONCE:
                    writer.take(records)
                    records, size = [], 0
                    progress(_share_read(db, ends))
                if is_late:
                    return False
            writer.take(records)
            with db:  # transaction markers take offsets too
                query = "INSERT INTO positions VALUES (?, ?, 0) ON CONFLICT DO UPDATE SET next = ?2"
                db.executemany(query, [it for it in ends.items() if it[1] > starts[it[0]]])
            writer.retry_unread()
            return True
        finally:
            if writer.has_erased:  # or the write-ahead log would keep the hints
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _require_attested(self, records: Sequence[Record]) -> None:
        if self._attestations and (it := self._attestations.first_unattested(records)):
            raise ViewBehind(
                f"The search index has stopped at partition {it.partition}, offset {it.offset}: "
                f"{UNATTESTED}. Run: remit verify"
            )

    def rows(self, view: str, keys: Sequence[str]) -> list[bytes | None]:
        """As Redis holds them."""
        if view != OPERATIONS.name:
            raise RemitError(f"The search index holds no rows of the view {view}.")
        query = "SELECT key, stored FROM operations WHERE key IN (SELECT value FROM json_each(?))"
        with self.connect() as db:
            return list(map(dict(db.execute(query, [json_list(keys)])).get, keys))

    def operation_keys(self, *, prefix: str, limit: int = 2) -> list[str]:
        query = "SELECT key FROM operations WHERE key >= ?1 AND key < ?1 || 'g' ORDER BY 1 LIMIT ?2"
        with self.connect() as db:
            return [key for (key,) in db.execute(query, (prefix, limit))]


def _forget_deleted(db: sqlite3.Connection, deletions: int) -> None:
    """Once retention has deleted sessions, the index begins again."""
    if db.execute("PRAGMA user_version").fetchone()[0] < deletions:
        names = ("positions", "owners", "operations", "hints")
        tables = "".join(f"DELETE FROM {name};" for name in names)
        terms = "INSERT INTO terms (terms) VALUES ('delete-all');"
        db.executescript(f"BEGIN; {tables} {terms} PRAGMA user_version = {deletions}; COMMIT;")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def _positions(db: sqlite3.Connection) -> dict[int, int]:
    return dict(db.execute("SELECT partition, next FROM positions"))


def _share_read(db: sqlite3.Connection, ends: Mapping[int, int]) -> float:
    read = sum(min(offset, ends.get(number, 0)) for number, offset in _positions(db).items())
    return read / total if (total := sum(ends.values())) else 1
