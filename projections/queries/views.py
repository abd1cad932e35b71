"""Asking the views. Every answer comes from one whole build, or `ViewBehind` is raised."""

import asyncio
import copy
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, get_args, overload

from remit.apps.views import BUILT_IN, S, View
from remit.projections import custom, inbox, keyed, opening, sessions
from remit.projections.engine.redis_layout import Build
from remit.projections.evicted import Stub
from remit.projections.gauges import Breaker, LimitUsage
from remit.projections.known import GAUGES, INBOX, OPERATIONS, SESSIONS
from remit.projections.opening import ERASED as ERASED
from remit.projections.operations import OperationRecord as OperationRecord
from remit.projections.projection import Projection, entry
from remit.projections.projection import ViewBehind as ViewBehind
from remit.projections.queries import by_key
from remit.projections.queries.log_ends import Ends
from remit.projections.queries.older import Older
from remit.projections.queries.reader import Page as Page
from remit.projections.queries.reader import Reader
from remit.projections.queries.session_at import Snapshot
from remit.projections.queries.status import ViewStatus, build_status, view_status
from remit.projections.search import asking
from remit.projections.search.finding import Found
from remit.projections.search.query import Query
from remit.projections.search.tables import Form
from remit.projections.sessions import OFFSETS_PER_ROW
from remit.projections.sessions import SessionRecord as SessionRecord
from remit.schemas.codec import decode, events_of
from remit.schemas.envelopes import Decision, Payload, Record
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json
from remit.schemas.partitions import RESERVED
from remit.schemas.stops import TaskStopped
from remit.streams.chosen import records_at
from remit.streams.link.requests import Decided
from remit.streams.settings import Settings


@dataclass(frozen=True, slots=True)
class InboxItem:
    """`cause` is set once Remit has given up: ambiguous, no_worker, undo_failed or no_undo.

    An item of the kind `stopped` is about a task: it has a `stop`, and that stop's cause.
    """

    kind: inbox.Kind
    key: str
    session: str
    since_ms: int
    cause: str | None
    operation: OperationRecord | None
    stop: TaskStopped | None = None


class Views:
    """`async with Views(settings) as views:`. With no settings, it reads REMIT_*."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings.load()
        self._reader, self._vault = Reader(self.settings), self.settings.vault()
        self._ends, self._older = Ends(self.settings), Older(self.settings, self._reader)
        self.shows: Callable[[str], bool] | None = None
        self.searcher, self.owner = asking.Searcher(self.settings), ""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._reader.close()
        await asyncio.to_thread(self._ends.close)

    def within(self, shows: Callable[[str], bool]) -> Self:
        """The same connection, whose pages and searches hold only the sessions that `shows` names.

        A page's `total` then counts only its own items.
        """
        narrowed = copy.copy(self)
        narrowed.shows = shows
        return narrowed

    def opened_by(self, agent: str) -> Self:
        """The same connection, whose searches and merged views hold only that agent's sessions."""
        narrowed = copy.copy(self)
        narrowed.owner = agent
        return narrowed

    async def find(
        self,
        query: Query | str,
        *,
        after: str | None = None,
        limit: int = 50,
        timeout_s: float = 600,
    ) -> Found:
        """Operations in every session. It first indexes what is new, for at most `timeout_s`."""
        return await asking.page(self._searching(query, timeout_s), after, limit)

    def export(
        self, query: Query | str, form: Form = "csv", *, timeout_s: float = 600
    ) -> AsyncIterator[str]:
        """Every match as CSV or JSON Lines, many lines at a time."""
        return asking.export(self._searching(query, timeout_s), form)

    def _searching(self, query: Query | str, timeout_s: float) -> asking.Searching:
        query = Query(query) if isinstance(query, str) else query
        return partial(self.searcher.search, query, self.shows, self.owner, timeout_s)

    async def operation(self, key: str) -> OperationRecord | None:
        """By its key, or by a start of it that no other shares."""
        start = key.strip().lower()
        if not start:
            return None
        found = _rows(await self._page(OPERATIONS, ["key"], prefix=start, limit=2)).items
        if not found:
            older = await self._older.starting_with(start)
            found = [each for each in older if self.shows is None or self.shows(each.session)]
        if len(found) > 1:
            raise RemitError(f"Several operations have keys that begin {start}. Give more of it.")
        return found[0] if found else None

    async def operations(
        self, session: str, *, after: str | None = None, limit: int = 100
    ) -> Page[OperationRecord]:
        """A session's operations, notices among them, as they were proposed."""
        ranges = [entry("session", session)]
        page = _rows(await self._page(OPERATIONS, ranges, after=after, limit=limit))
        if page.items or not (self.shows is None or self.shows(session)):
            return page
        return await self._older.operations(session, after, limit) or page

    async def session(self, name: str) -> SessionRecord | None:
        (row,) = await self._get(SESSIONS, [name])
        row = row or (await self._older.rows(SESSIONS, name)).get(name)
        return row if isinstance(row, SessionRecord) else None

    async def sessions(
        self,
        *,
        agent: str | None = None,
        status: sessions.Status | None = None,
        prefix: str = "",
        after: str | None = None,
        limit: int = 50,
    ) -> Page[SessionRecord]:
        """Newest first, or with a `prefix` by name. Remit's own appear only as status `system`."""
        statuses = _one_of(status, get_args(sessions.Status), "status")
        order = "name" if prefix else "age"
        ranges = [entry(order, agent or "", s) for s in statuses if status or s != "system"]
        return _rows(await self._page(SESSIONS, ranges, prefix=prefix, after=after, limit=limit))

    async def inbox(
        self, *, kind: inbox.Kind | None = None, after: str | None = None, limit: int = 50
    ) -> Page[InboxItem]:
        """What waits for a human, oldest first."""
        kinds = _one_of(kind, get_args(inbox.Kind), "kind")
        page = await self._page(INBOX, kinds, after=after, limit=limit)
        operations = await self._get(OPERATIONS, [key for key, _ in page.items])
        items = [
            InboxItem(row.kind, key, row.session, row.since_ms, row.cause, operation, row.stop)
            for (key, row), operation in zip(page.items, operations, strict=True)
        ]
        return Page(items, page.next, page.total)

    async def waiting(self, key: str) -> InboxItem | None:
        """The inbox's item with this whole key, if it still has one."""
        (row,), (operation,) = await self._get(INBOX, [key]), await self._get(OPERATIONS, [key])
        if not isinstance(row, inbox.Waiting):
            return None
        return InboxItem(row.kind, key, row.session, row.since_ms, row.cause, operation, row.stop)

    async def usage(self, name: str, *, limit: int = 50) -> Page[LimitUsage]:
        """How much of a limit is used, in the periods and scopes that were last drawn on."""
        return _rows(await self._page(GAUGES, [entry("limit", name)], limit=limit))

    async def breakers(self, *, limit: int = 1000) -> Page[Breaker]:
        """Each circuit breaker that has ever tripped, by partition. Those still tripped lead."""
        return _rows(await self._page(GAUGES, ["breaker"], limit=limit))

    async def stopped(self, key: str) -> InboxItem | None:
        """A stopped task, by its stop's id, or by a start of it that no other shares."""
        start = key.strip().lower()
        page = await self._page(INBOX, ["key"], prefix=start, limit=2)
        if page.total > 1 and start:
            raise RemitError(f"Several stops have ids that begin {start}. Give more of it.")
        if not (page.items and start):
            return None
        ((key, row),) = page.items
        return InboxItem(row.kind, key, row.session, row.since_ms, row.cause, None, row.stop)

    async def records(
        self, session: str, *, after: int = 0, limit: int | None = None
    ) -> list[Record]:
        """The stored bytes of a session's decisions, from sequence number `after` + 1."""
        after = max(after, 0)
        found = await self._stub(session, after, limit)
        if found is None and (whole := await self._older.stub(session)):
            found = Stub(whole.partition, whole.offsets[after:][:limit])
        if found is None:
            return []
        reading = records_at(self.settings, *found)
        return await asyncio.to_thread(lambda: list(reading))

    async def _stub(self, session: str, after: int, limit: int | None) -> Stub | None:
        """Where those decisions are, if Redis holds the session."""
        (found,) = await self._get(SESSIONS, [session])
        if not isinstance(found, SessionRecord):
            return None
        last = found.sequence if limit is None else min(found.sequence, after + limit)
        first_row, full_rows = after // OFFSETS_PER_ROW, found.sequence // OFFSETS_PER_ROW
        numbers = range(first_row, min(full_rows, last // OFFSETS_PER_ROW + 1))
        rows = await self._get(SESSIONS, [sessions.offsets_key(session, n) for n in numbers])
        if None in rows:  # it was evicted just now
            return None
        offsets = [offset for row in (*rows, found) for offset in row.offsets]
        return Stub(found.partition, offsets[after % OFFSETS_PER_ROW :][: max(last - after, 0)])

    async def decisions(
        self, session: str, *, after: int = 0, limit: int | None = None
    ) -> list[Decided]:
        """The same, decoded."""
        records = await self.records(session, after=after, limit=limit)
        decisions = ((decode(record.value, Decision), record.offset) for record in records)
        return [Decided(decision, events_of(decision), offset) for decision, offset in decisions]

    async def as_of(
        self, session: str, *, sequence: int | None = None, at_ms: int | None = None
    ) -> Snapshot:
        """The session just after decision `sequence`, or at a time, folded afresh from the log."""
        records = await self.records(session, limit=sequence)
        return await asyncio.to_thread(Snapshot, session, records, at_ms, self._vault)

    @overload
    async def get(self, view: View[S], session: str) -> S | None: ...
    @overload
    async def get(self, view: str, session: str) -> Json: ...
    async def get(self, view: View[S] | str, session: str) -> Any:
        """A session's state in one of the app's views. Asked for by name, it comes as JSON.

        In a view that goes by a field, `session` is a value of that field.
        """
        if isinstance(view, View) and view.by:
            ranges = [entry("by", it) for it in {keyed.bucket_of(session), keyed.PERSONAL}]
            return (await self._merged(view, ranges)).get(session)

        async def query(build: Build) -> list[tuple[str, Any]]:
            rows = [(session, row) for row in await self._reader.rows(build, [session]) if row]
            return await asyncio.to_thread(custom.states, view, build.version, rows, self._vault)

        return dict(await self._reader.read(_own(view), query)).get(session)

    @overload
    async def page(
        self, view: View[S], *, prefix: str = "", after: str | None = None, limit: int = 50
    ) -> Page[tuple[str, S]]: ...
    @overload
    async def page(
        self, view: str, *, prefix: str = "", after: str | None = None, limit: int = 50
    ) -> Page[tuple[str, Json]]: ...
    async def page(
        self, view: View[S] | str, *, prefix: str = "", after: str | None = None, limit: int = 50
    ) -> Page[tuple[str, Any]]:
        """Sessions and their states in one of the app's views, by name. With `by`, its keys."""
        if isinstance(view, View) and view.by:
            return by_key.page_of(await self._merged(view, ["name"]), prefix, after, limit)

        async def query(build: Build) -> Page[tuple[str, Any]]:
            rows = await self._reader.page(
                build, ["name"], prefix=prefix, after=after, limit=limit, keep=self._keep(None)
            )
            opening = asyncio.to_thread(custom.states, view, build.version, rows.items, self._vault)
            return Page(await opening, rows.next, rows.total)

        return await self._reader.read(_own(view), query)

    async def _merged(self, view: View[S], ranges: Sequence[str]) -> dict[str, S]:
        async def query(build: Build) -> dict[str, bytes]:
            return await by_key.rows_in(self._reader, build, ranges, self._keep(None))

        rows = await self._reader.read(view.name, query)
        if self.owner:
            held = zip(rows, await self._get(SESSIONS, list(rows)), strict=True)
            records = [(name, it or await self.session(name)) for name, it in held]  # or evicted
            rows = {name: rows[name] for name, it in records if it and it.agent == self.owner}
        return await asyncio.to_thread(custom.by_key, view, rows.items(), self._vault)

    async def open(self, payload: Payload | None) -> Json:
        """A payload's value, or `ERASED`."""
        return await asyncio.to_thread(opening.opened, payload, self._vault)

    async def plain(self, value: Any) -> Json:
        """A record, page, item or event as JSON, with every payload opened."""
        return await asyncio.to_thread(opening.plain, value, self._vault)

    async def status(self) -> list[ViewStatus]:
        ends, views = await asyncio.to_thread(self._ends.now), await self._reader.builds()
        statuses = []
        for name in dict.fromkeys([*BUILT_IN, *views]):
            builds = {
                slot: build_status(
                    build,
                    await self._reader.progress(build),
                    ends,
                    await self._reader.is_followed(build),
                )
                for slot, build in views.get(name, {}).items()
            }
            statuses.append(view_status(name, builds))
        return statuses

    async def catch_up(self, *views: View[Any] | str, timeout_s: float = 30) -> dict[int, int]:
        """Read your writes: wait until these views, or the built-in ones, hold all decisions.

        Returns the offset that they have reached in each partition, at least.
        """
        ends = await asyncio.to_thread(self._ends.now)
        decisions = await asyncio.to_thread(self._ends.decisions_before, ends)
        for view in views or BUILT_IN:
            await self._reader.wait(_name(view), ends, decisions, timeout_s)
        return dict(ends)

    async def _get(self, view: Projection[Any], keys: Sequence[str]) -> list[Any]:
        async def query(build: Build) -> list[Any]:
            _require_version(view, build)
            return [row and view.load(row) for row in await self._reader.rows(build, keys)]

        return await self._reader.read(view.name, query)

    async def _page(
        self, view: Projection[Any], ranges: Sequence[str], **where: Any
    ) -> Page[tuple[str, Any]]:
        async def query(build: Build) -> Page[tuple[str, Any]]:
            _require_version(view, build)
            page = await self._reader.page(build, ranges, keep=self._keep(view), **where)
            return Page([(key, view.load(row)) for key, row in page.items], page.next, page.total)

        return await self._reader.read(view.name, query)

    def _keep(self, view: Projection[Any] | None) -> Callable[[str, bytes], bool] | None:
        """In the sessions view and in an app's own, a row's key is its session."""
        if (shows := self.shows) is None:
            return None
        if view is None or view is SESSIONS:
            return lambda key, _: shows(key)
        return lambda _, row: shows(getattr(view.load(row), "session", RESERVED))


def _require_version(view: Projection[Any], build: Build) -> None:
    if build.version != view.version:
        raise ViewBehind(
            f"Redis holds version {build.version} of the view {view.name}, and this release reads "
            f"version {view.version}. Run this release's projector, or: remit rebuild"
        )


def _name(view: View[Any] | str) -> str:
    return view if isinstance(view, str) else view.name


def _own(view: View[Any] | str) -> str:
    if view in BUILT_IN:
        raise RemitError(f"{view} is built in. Views has methods of its own for it.")
    return _name(view)


def _rows(page: Page[tuple[str, Any]]) -> Page[Any]:
    return Page([row for _, row in page.items], page.next, page.total)


def _one_of(chosen: str | None, choices: tuple[str, ...], what: str) -> tuple[str, ...]:
    if chosen and chosen not in choices:
        raise RemitError(f"{chosen!r} is no {what}. Choose from {', '.join(choices)}.")
    return (chosen,) if chosen else choices
