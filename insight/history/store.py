"""The index's SQLite file. It is a copy of the log and what follows from it, safe to delete.

Of a run with a subject, only names, labels, tools and figures are kept in the clear. The rest is
encrypted under the subject's key, so an erasure reaches it at once, even on another machine.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from remit.insight.history.folding import Folded
from remit.insight.runs import Run, Step
from remit.insight.suggest.rulings import Ruling
from remit.schemas import payloads
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision
from remit.schemas.errors import RefusalError
from remit.schemas.rollout import IMPORT
from remit.storage.vault import Vault, is_unreadable

T = TypeVar("T", Run, Ruling)

_SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS positions (partition INTEGER PRIMARY KEY, next INT);
    CREATE TABLE IF NOT EXISTS cut_overs (partition INTEGER PRIMARY KEY, secret INT);
    CREATE TABLE IF NOT EXISTS control (offset INTEGER PRIMARY KEY, value, signature, appended_ms);
    CREATE TABLE IF NOT EXISTS decisions (session TEXT, sequence INT, stored BLOB);
    CREATE UNIQUE INDEX IF NOT EXISTS in_order ON decisions (session, sequence);
    CREATE TABLE IF NOT EXISTS sessions (name TEXT PRIMARY KEY, last_ms INT, is_stale INT);
    CREATE INDEX IF NOT EXISTS stale ON sessions (name) WHERE is_stale;
    CREATE TABLE IF NOT EXISTS runs (
        id TEXT PRIMARY KEY, name TEXT, agent TEXT, task TEXT, time_ms INT, labels TEXT,
        steps INT, outcome TEXT, cost REAL, tokens INT, imported INT,
        verified INT, writes INT, unattended INT, key_id TEXT, clear BLOB, sealed BLOB);
    CREATE INDEX IF NOT EXISTS by_name ON runs (name);
    CREATE INDEX IF NOT EXISTS by_time
        ON runs (time_ms, agent, imported, verified, writes, unattended, cost, tokens);
    CREATE TABLE IF NOT EXISTS steps (key TEXT PRIMARY KEY, run TEXT, position INT) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS rulings (
        key TEXT PRIMARY KEY, tool TEXT, verdict TEXT, time_ms INT,
        key_id TEXT, clear BLOB, sealed BLOB);
    CREATE INDEX IF NOT EXISTS answered ON rulings (tool, time_ms)
        WHERE verdict IN ('approved', 'rejected', 'edited');
"""


class Store:
    """One connection, for one thread."""

    def __init__(self, path: Path, vault: Vault) -> None:
        self.db, self._vault = sqlite3.connect(path, timeout=60), vault
        self.db.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")

    def create(self) -> None:
        self.db.executescript(_SCHEMA)

    def close(self) -> None:
        self.db.close()

    def decisions(self, session: str) -> Iterator[Decision]:
        query = "SELECT stored FROM decisions WHERE session = ? ORDER BY sequence"
        return (decode(stored, Decision) for (stored,) in self.db.execute(query, (session,)))

    def governed_sessions(self) -> list[str]:
        """The newest first."""
        query = "SELECT name FROM sessions WHERE name NOT GLOB ? ORDER BY last_ms DESC, name"
        return [name for (name,) in self.db.execute(query, (IMPORT + "*",))]

    def keep(self, it: Folded) -> None:
        key_id = it.key_id
        run, alone = it.run, sum(ruling.verdict == "unattended" for ruling in it.rulings)
        listed = (run.id, run.name, run.agent, run.task, run.time_ms, _json(run.labels).decode())
        tokens = None if run.tokens is None else float(run.tokens)
        figures = (len(run.steps), run.outcome, run.cost, tokens, run.imported)
        bodies = self._bodies(run, veiled(run), key_id)
        self._put("runs", [(*listed, *figures, it.verified, len(it.rulings), alone, *bodies)])
        self._put("steps", [(key, run.id, at) for at, key in enumerate(it.keys)])
        for ruling in it.rulings:
            bodies = self._bodies(ruling, replace(ruling, context={}, edited_to=None), key_id)
            self._put(
                "rulings", [(ruling.key, ruling.tool, ruling.verdict, ruling.time_ms, *bodies)]
            )

    def runs(self, clauses: str, values: Iterable[object] = ()) -> list[Run]:
        return self._select(Run, f"runs {clauses}", values)

    def rulings(self, clauses: str, values: Iterable[object] = ()) -> list[Ruling]:
        return self._select(Ruling, f"rulings {clauses}", values)

    def _put(self, table: str, rows: list[tuple[Any, ...]]) -> None:
        if rows:
            marks = ", ".join("?" * len(rows[0]))
            self.db.executemany(f"INSERT OR REPLACE INTO {table} VALUES ({marks})", rows)

    def _bodies(self, whole: T, public: T, key_id: str | None) -> tuple[Any, ...]:
        if key_id is None:
            return None, _json(whole), None
        try:
            sealed = payloads.wrap(_json(whole), self._vault.key(key_id)).inline
        except RefusalError as why:
            if is_unreadable(why):
                raise
            return None, _json(public), None
        return key_id, _json(public), sealed

    def _select(self, kind: type[T], source: str, values: Iterable[object]) -> list[T]:
        rows = self.db.execute(f"SELECT key_id, clear, sealed FROM {source}", tuple(values))
        return [msgspec.json.decode(self._opened(*row), type=kind) for row in rows]

    def _opened(self, key_id: str | None, clear: bytes, sealed: bytes) -> bytes:
        try:
            return payloads.unwrap(sealed, self._vault.key(key_id)) if key_id else clear
        except RefusalError as why:
            if is_unreadable(why):
                raise
            return clear


def veiled(run: Run) -> Run:
    """What anyone may keep of a run: of a personal one, no argument, result or text."""
    if not run.personal:
        return run
    steps = (Step(s.tool, status=s.status, writes=s.writes) for s in run.steps)
    return replace(run, goal="", answer=None, steps=tuple(steps))


_json = msgspec.json.encode
