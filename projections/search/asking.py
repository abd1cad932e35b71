"""Searching from an event loop."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import islice

from remit.projections.search.finding import Found, Search
from remit.projections.search.index import SearchIndex
from remit.projections.search.query import Query
from remit.projections.search.tables import Form, lines_of
from remit.streams.settings import Settings

_LINES_AT_ONCE = 500


class Searcher:
    """Each search first brings the index level with the log, or raises `ViewBehind`."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._opening = settings, threading.Lock()
        self._index: SearchIndex | None = None

    def index(self) -> SearchIndex:
        with self._opening:
            self._index = self._index or SearchIndex(self._settings)
            return self._index

    @contextmanager
    def search(
        self, query: Query, shows: Callable[[str], bool] | None, owner: str | None, wait_s: float
    ) -> Iterator[Search]:
        (index := self.index()).catch_up(wait_s)
        with index.connect() as db:
            yield Search(db, index.vault, query, shows, owner)


Searching = Callable[[], AbstractContextManager[Search]]


async def page(searching: Searching, after: str | None, limit: int) -> Found:
    def read() -> Found:
        with searching() as search:
            return search.page(after, limit)

    return await asyncio.to_thread(read)


async def export(searching: Searching, form: Form) -> AsyncIterator[str]:
    """Many lines at a time, all from one state of the index."""

    def chunks() -> Iterator[str]:
        with searching() as search:
            lines = lines_of(search, form)
            while chunk := "".join(islice(lines, _LINES_AT_ONCE)):
                yield chunk

    reading = chunks()  # if it is left unfinished, it closes when the thread lets go of it
    while chunk := await asyncio.to_thread(next, reading, ""):
        yield chunk
