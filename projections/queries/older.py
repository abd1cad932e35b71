"""Reading rows that have left Redis: a session's from the log, and a key's from the index."""

import asyncio
from typing import Any

from remit.projections.evicted import Stub, refolded, stub_of
from remit.projections.known import OPERATIONS, SESSIONS
from remit.projections.operations import OperationRecord
from remit.projections.projection import END, Projection, entry, sortable
from remit.projections.queries.reader import Page, Reader, page_of
from remit.streams.chosen import NotThere, records_at
from remit.streams.settings import Settings

_INDEX_WITHIN_S = 20


class Older:
    def __init__(self, settings: Settings, reader: Reader) -> None:
        self._settings, self._reader = settings, reader

    async def stub(self, session: str, view: Projection[Any] = SESSIONS) -> Stub | None:
        packed = await self._reader.evicted(view.name, session)
        return stub_of(packed) if packed else None

    async def rows(self, view: Projection[Any], session: str) -> dict[str, Any]:
        if END in session or (stub := await self.stub(session, view)) is None:
            return {}
        try:
            return await asyncio.to_thread(refolded, view, records_at(self._settings, *stub))
        except NotThere:  # its retention period has ended, and the views are being rebuilt
            return {}

    async def operations(
        self, session: str, after: str | None, limit: int
    ) -> Page[OperationRecord] | None:
        rows = await self.rows(OPERATIONS, session)
        places = {entry(sortable(row.sequence), key).encode(): row for key, row in rows.items()}
        return page_of(places, after, limit) if places else None

    async def starting_with(self, prefix: str) -> list[OperationRecord]:
        """At most two. The index is left alone while Redis holds every session."""
        if not await self._reader.has_evicted(OPERATIONS.name):
            return []
        return await asyncio.to_thread(self._indexed, prefix)

    def _indexed(self, prefix: str) -> list[OperationRecord]:
        from remit.projections.search.index import SearchIndex  # slow to import

        index = SearchIndex(self._settings)
        index.catch_up(_INDEX_WITHIN_S)
        rows = index.rows(OPERATIONS.name, index.operation_keys(prefix=prefix))
        return [OPERATIONS.load(row) for row in rows if row]
