"""What an audit must remember, on disk, so that a log of any length fits in memory."""

import sqlite3
from typing import TypeVar

import msgspec

T = TypeVar("T")


class Scratch:
    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # spills to a file that is deleted on closing
        self._db.execute("PRAGMA cache_size = -32768")
        self._db.execute(
            "CREATE TABLE kept (session, key, body, PRIMARY KEY (session, key)) WITHOUT ROWID"
        )

    def get(self, kind: type[T], session: str, key: str = "") -> T | None:
        query = "SELECT body FROM kept WHERE session = ? AND key = ?"
        found = self._db.execute(query, (session, kind.__name__ + key)).fetchone()
        return msgspec.msgpack.decode(found[0], type=kind) if found else None

    def put(self, value: object, session: str, key: str = "") -> None:
        row = session, type(value).__name__ + key, msgspec.msgpack.encode(value)
        self._db.execute("REPLACE INTO kept VALUES (?, ?, ?)", row)

    def close(self) -> None:
        self._db.close()
