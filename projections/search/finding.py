"""Answering a query from the index. Nothing in an answer depends on a session that is not shown."""

import base64
import re
import sqlite3
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from remit.projections.operations import OperationRecord
from remit.projections.search import terms
from remit.projections.search.hints import Hints
from remit.projections.search.matches import Match, match_of, moment
from remit.projections.search.query import Query
from remit.projections.search.renames import names_of
from remit.projections.search.writing import OPERATIONS, json_list, time_of
from remit.schemas.control import NOTIFY
from remit.schemas.errors import RemitError
from remit.storage.vault import Vault

MAX_PAGE = 1000

_ORDER = "ORDER BY time_ms DESC, key DESC"
_CURSOR = re.compile(r"([0-9]{1,15}) ([0-9a-f]{32})")


@dataclass(frozen=True, slots=True)
class Found:
    """A page of matches, newest first. Pass `next` as `after` to get the following one.

    `unread` counts operations that might match too, but whose blob or key is missing.
    """

    items: list[Match]
    next: str | None
    total: int
    searched: str
    unread: int


class Search:
    """`shows` and `owner` each narrow it to some sessions."""

    def __init__(
        self,
        db: sqlite3.Connection,
        vault: Vault,
        query: Query,
        shows: Callable[[str], bool] | None = None,
        owner: str | None = None,
    ) -> None:
        self._db, self._vault, self._query = db, vault, query
        db.execute("BEGIN")  # every read is of one state of the index
        self._seen: dict[str, object] = {"tool != ?": NOTIFY}
        if shows:
            db.create_function("shows", 1, shows)
            self._seen["shows(session) = ?"] = True
        if owner:
            self._seen["(SELECT owner FROM owners AS o WHERE o.session = it.session) = ?"] = owner
        self._listed = self._seen | _tests_of(query)
        self._tools = names_of(db, "tool", query.tool) if query.tool else []
        if self._tools:
            self._listed["tool IN (SELECT value FROM json_each(?))"] = json_list(self._tools)
        self._tests = dict(self._listed)
        if wanted := " AND ".join(self._wanted()):
            self._tests["id IN (SELECT rowid FROM terms WHERE terms MATCH ?)"] = wanted

    def page(self, after: str | None = None, limit: int = 50) -> Found:
        if not 1 <= limit <= MAX_PAGE:
            raise RemitError(f"A page holds 1 to {MAX_PAGE} items, not {limit}.")
        later = f"AND (time_ms, key) < ({_place(after)})" if after else ""
        ops = list(self.operations(f"{later} {_ORDER} LIMIT {limit + 1}"))
        (total,) = self._select("count(*)", self._tests).fetchone()
        items = [match_of(op, self._vault) for op in ops[:limit]]
        cursor = _cursor(ops[limit - 1]) if ops[limit:] else None
        searched = f"Searched for {self._query}." if total else self.all_that_was_searched()
        return Found(items, cursor, total, searched, self.unread())

    def matches(self) -> Iterator[Match]:
        return (match_of(op, self._vault) for op in self.operations())

    def operations(self, rest: str = _ORDER) -> Iterator[OperationRecord]:
        # Only ids are sorted, so a long result takes little memory.
        for (id,) in self._select("id", self._tests, rest):
            (row,) = self._db.execute("SELECT stored FROM operations WHERE id = ?", (id,))
            yield OPERATIONS.load(row[0])

    def unread(self) -> int:
        if not any(self._query.pieces()):
            return 0
        counting = self._select("count(*)", self._listed, "AND is_unread", "INDEXED BY unread")
        return int(counting.fetchone()[0])

    def all_that_was_searched(self) -> str:
        summary = "count(*), min(time_ms), max(time_ms), group_concat(DISTINCT tool)"
        count, first, last, tools = self._select(summary, self._seen).fetchone()
        if not count:
            return f"Searched for {self._query}, but there is no operation yet."
        said = (
            f"Searched for {self._query}, among {count:,} operation{'s' * (count > 1)} "
            f"from {moment(first):%Y-%m-%d} to {moment(last):%Y-%m-%d}."
        )
        if self._tools and set(self._tools).isdisjoint(tools := sorted(tools.split(","))):
            return f"{said} Their tools are {', '.join(tools)}."
        if not any(self._query.pieces()):
            return said
        return (
            f"{said} A search finds whole words in arguments, facts and the names of sessions, "
            "tasks and steps. It does not look in results, or find what has been erased."
        )

    def _wanted(self) -> Iterator[str]:
        """Each piece of the query is either in the clear, or under one subject's key."""
        hints = Hints(self._db, self._vault)
        for typed, ways in self._query.pieces(partial(names_of, self._db, "field")):
            keys = ((key, way) for way in ways for key in hints.keys_for(way, typed))
            keyed = ([terms.under(key, it) for it in way] for key, way in keys)
            either = (" AND ".join(f'"{it}"' for it in way) for way in (*ways, *keyed))
            yield f"({' OR '.join(either)})"
        if self._query.session:
            yield terms.session_term(self._query.session)

    def _select(
        self, what: str, tests: dict[str, object], rest: str = "", how: str = ""
    ) -> sqlite3.Cursor:
        query = f"SELECT {what} FROM operations AS it {how} WHERE {' AND '.join(tests)} {rest}"
        values = [_text(it) if isinstance(it, str) else it for it in tests.values()]
        return self._db.execute(query, values)


def _tests_of(query: Query) -> dict[str, object]:
    since, until = (it and round(it.timestamp() * 1000) for it in query.period())
    approver = query.approver and f"\nhuman:{query.approver.removeprefix('human:')}\n"
    tests = {
        "agent = ?": query.agent and query.agent.removeprefix("agent:"),
        "outcome = ?": query.outcome,
        "session = ?": query.session,
        "instr(approvers, ?)": approver,
        "time_ms >= ?": since,
        "time_ms < ?": until,
    }
    return {test: value for test, value in tests.items() if value not in (None, "")}


def _text(text: str) -> str:
    """SQLite refuses a lone surrogate, which a command line can hold."""
    return text.encode(errors="replace").decode()


def _cursor(op: OperationRecord) -> str:
    return base64.urlsafe_b64encode(f"{time_of(op)} {op.key}".encode()).decode()


def _place(cursor: str) -> str:
    try:
        found = _CURSOR.fullmatch(base64.urlsafe_b64decode(cursor).decode())
    except ValueError:
        found = None
    if found is None:
        raise RemitError("That is no page's `next`. Start again from the first page.")
    return f"{found[1]}, '{found[2]}'"
