"""What tools and fields were once called, so that a search by today's name misses no older call."""

import sqlite3
from contextlib import suppress

from remit.schemas.codec import decode, unpack
from remit.schemas.control import Applied
from remit.schemas.envelopes import ControlRecord
from remit.schemas.errors import RefusalError
from remit.streams import log
from remit.streams.settings import Settings

SCHEMA = """
    CREATE TABLE renames (kind TEXT, new TEXT, old TEXT, PRIMARY KEY (kind, new, old));
    CREATE TABLE control (next INT);
    INSERT INTO control VALUES (0);
"""


def follow(db: sqlite3.Connection, settings: Settings) -> None:
    (start,) = db.execute("SELECT next FROM control").fetchone()
    ends = log.ends(settings, "control", [0])
    with db:
        for record in (
            it for batch in log.read(settings, "control", {0: start}, ends) for it in batch
        ):
            with suppress(RefusalError, ValueError, RecursionError):  # another change, or junk
                applied = unpack(decode(record.value, ControlRecord).message, Applied)
                rows = [(it.kind, it.new, it.old) for it in applied.renames]
                db.executemany("INSERT OR IGNORE INTO renames VALUES (?, ?, ?)", rows)
        db.execute("UPDATE control SET next = ?", (ends[0],))


def names_of(db: sqlite3.Connection, kind: str, name: str) -> list[str]:
    """This name, and each that came before it."""
    query = """
        WITH RECURSIVE names (name) AS (
            VALUES (?2) UNION SELECT old FROM renames, names WHERE kind = ?1 AND new = name)
        SELECT name FROM names"""
    return [it for (it,) in db.execute(query, (kind, name.encode(errors="replace").decode()))]
