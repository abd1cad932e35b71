"""An inverted index of runs in one SQLite file. A look-up's work does not grow with the file."""

import json
import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path
from typing import Self

import msgspec
import numpy as np

from remit.insight.precedents.minhash import Sketch, hashed, sketch
from remit.insight.runs import Run

EVERY_RUN = "every run"
_FORMAT = 1
_RUNS_PER_KEY = 200
_CALLS_PER_RUN = 12
_CANDIDATES = 80
_MOST_RUNS_SCANNED = 20_000
# Sixteen hash orders, paired into bands: goals that share half their words nearly always meet.
_ORDERS = np.array([hashed(f"order {n}") | 1 for n in range(16)], dtype=np.uint32)[:, None]
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS runs (run INTEGER PRIMARY KEY, id TEXT UNIQUE, sketch BLOB);
    CREATE TABLE IF NOT EXISTS postings (key INT, run INT, PRIMARY KEY (key, run)) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS tallies (trait TEXT PRIMARY KEY, successes INT, runs INT);
    PRAGMA user_version = {_FORMAT};
    COMMIT;
"""
_decode = msgspec.msgpack.Decoder(Sketch).decode


class Index:
    """Opens or makes the file; with no path it lives in memory. Use one for each thread."""

    def __init__(self, path: Path | None = None) -> None:
        advice = (
            f"cannot use {path} as an index of runs; name another file, or delete and refill it"
        )
        try:
            self._db = sqlite3.connect(path or ":memory:", timeout=60)
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            empty = not self._db.execute("SELECT 1 FROM sqlite_schema").fetchone()
        except sqlite3.DatabaseError as error:
            raise ValueError(f"{error}: {advice}") from None
        if empty:
            self._db.executescript(_SCHEMA)
        elif version != _FORMAT:
            self.close()
            raise ValueError(f"unknown format {version}: {advice}")
        self._db.executescript("PRAGMA cache_size = -65536; PRAGMA secure_delete = ON")
        self._db.execute("CREATE TABLE IF NOT EXISTS fits (name TEXT PRIMARY KEY, fit BLOB)")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __len__(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM runs").fetchone()[0])

    def close(self) -> None:
        self._db.close()

    def add(self, runs: Iterable[Run]) -> int:
        """Save all or none, and say how many were new. A known id is brought up to date."""
        added = 0
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            for run in runs:
                new, (row, old) = sketch(run), self._find(run.id)
                if new == old:
                    continue
                self._drop(row, old)
                added += old is None
                row = self._db.execute(
                    "INSERT INTO runs VALUES (?, ?, ?)", (row, run.id, msgspec.msgpack.encode(new))
                ).lastrowid
                postings = [(key, row) for key in _keys(new) | _name_keys(new)]
                self._db.executemany("INSERT INTO postings VALUES (?, ?)", postings)
                self._count(new, 1)
        return added

    def remove(self, run_id: str) -> None:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._drop(*self._find(run_id))
            self._db.execute("DELETE FROM fits WHERE instr(fit, ?)", (run_id.encode(),))

    def latest_with_outcomes(self, most: int) -> list[Sketch]:
        query = "SELECT sketch FROM runs ORDER BY run DESC LIMIT ?"
        runs = (_decode(blob) for (blob,) in self._db.execute(query, (_MOST_RUNS_SCANNED,)))
        return list(islice((run for run in runs if run.outcome != "unknown"), most))

    def saved_fit(self, name: str) -> bytes | None:
        row = self._db.execute("SELECT fit FROM fits WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def save_fit(self, name: str, fit: bytes) -> None:
        with self._db:
            self._db.execute("REPLACE INTO fits VALUES (?, ?)", (name, fit))

    def namesakes(self, run: Sketch) -> list[Sketch]:
        """Runs with this one's name, author and goal."""
        query = (
            "SELECT sketch FROM postings JOIN runs USING (run) WHERE key = ? "
            "ORDER BY run DESC LIMIT ?"
        )
        rows = (self._db.execute(query, (key, _RUNS_PER_KEY)) for key in _name_keys(run))
        found = (_decode(blob) for each in rows for (blob,) in each)
        return [it for it in found if it.name == run.name]

    def near(self, run: Sketch, tool: str | None, *, without: Collection[str]) -> list[Sketch]:
        """Runs that share the rarest keys with this one; given a tool, only its callers."""
        scores: defaultdict[int, float] = defaultdict(float)
        for key in sorted(_keys(run) | ({_tool_key(tool)} if tool else set())):
            rows = self._db.execute(
                "SELECT run FROM postings WHERE key = ? ORDER BY run DESC LIMIT ?",
                (key, _RUNS_PER_KEY),
            ).fetchall()
            rarity = 1 / math.sqrt(len(rows) + 8)
            for (row,) in rows:
                scores[row] += rarity
        for run_id in without:
            scores.pop(self._find(run_id)[0] or 0, None)
        found: Iterable[int] = scores
        if tool:
            callers = (
                "SELECT run FROM postings WHERE key = ? AND run IN (SELECT value FROM json_each(?))"
            )
            found = [
                r for (r,) in self._db.execute(callers, (_tool_key(tool), json.dumps([*scores])))
            ]
        best = sorted(found, key=lambda row: (-scores[row], -row))[:_CANDIDATES]
        sketches = "SELECT sketch FROM runs WHERE run IN (SELECT value FROM json_each(?))"
        return [_decode(blob) for (blob,) in self._db.execute(sketches, (json.dumps(best),))]

    def tallies(
        self, traits: Iterable[str], *, without: Collection[str]
    ) -> dict[str, tuple[int, int]]:
        """Successes and runs of known outcome for each trait, leaving some runs out."""
        own = [_contribution(run) for run_id in without if (run := self._find(run_id)[1])]
        own_successes, own_runs = (sum((it[n] for it in own), Counter[str]()) for n in (0, 1))
        select = "SELECT successes, runs FROM tallies WHERE trait = ?"
        tallies = {}
        for trait in traits:
            successes, runs = self._db.execute(select, (trait,)).fetchone() or (0, 0)
            tallies[trait] = (successes - own_successes[trait], runs - own_runs[trait])
        return tallies

    def _find(self, run_id: str) -> tuple[int | None, Sketch | None]:
        row = self._db.execute("SELECT run, sketch FROM runs WHERE id = ?", (run_id,)).fetchone()
        return (row[0], _decode(row[1])) if row else (None, None)

    def _drop(self, row: int | None, run: Sketch | None) -> None:
        if run is not None:
            postings = [(key, row) for key in _keys(run) | _name_keys(run)]
            self._db.executemany("DELETE FROM postings WHERE key = ? AND run = ?", postings)
            self._db.execute("DELETE FROM runs WHERE run = ?", (row,))
            self._count(run, -1)

    def _count(self, run: Sketch, sign: int) -> None:
        successes, runs = _contribution(run)
        self._db.executemany(
            "INSERT INTO tallies VALUES (?, ?, ?) ON CONFLICT DO UPDATE "
            "SET successes = successes + excluded.successes, runs = runs + excluded.runs",
            [(trait, sign * successes[trait], sign) for trait in runs],
        )


def _contribution(run: Sketch) -> tuple[Counter[str], Counter[str]]:
    traits = [] if run.outcome == "unknown" else [EVERY_RUN, *run.traits]
    return Counter(traits if run.outcome == "success" else []), Counter(traits)


def _tool_key(tool: str) -> int:
    return hashed(f"tool {tool}")


def _name_keys(run: Sketch) -> set[int]:
    return {hashed(f"name {[run.name, run.author, run.goal]}")} if run.name else set()


def _keys(run: Sketch) -> set[int]:
    """The keys to file a run under. A long run gives all its tools, and its calls at each end."""
    calls = run.calls[:_CALLS_PER_RUN] + run.calls[-_CALLS_PER_RUN:]
    keys = [f"path {[call.tool for call in run.calls]}"]
    keys += [f"call {call.tool} {call.arguments}" for call in calls]
    keys += [f"entity {value}" for call in calls for _, value in call.entities[:2]]
    if run.goal:
        least = (_ORDERS * np.array(run.goal, dtype=np.uint32)).min(axis=1).reshape(-1, 2).tolist()
        keys += [f"goal {run.goal}", *(f"band {n} {band}" for n, band in enumerate(least))]
    return {hashed(key) for key in keys} | {_tool_key(call.tool) for call in run.calls}
