"""Reading the views. A session that a key may not see is answered as one that does not exist."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Query
from pydantic import BaseModel

from remit.apps.signatures import jsonable
from remit.apps.views import View
from remit.console.api.bodies import Name, OperationKey
from remit.console.api.errors import HttpError
from remit.console.api.handles import handle_for, value_of
from remit.console.api.keys import Caller
from remit.console.api.records import ViewState, one, page_of
from remit.console.api.routing import Calling, Shared, keyed_router
from remit.projections import inbox, sessions
from remit.projections.queries.views import InboxItem, OperationRecord, Page, SessionRecord, Views
from remit.projections.search.finding import Found
from remit.schemas.errors import Refusal, require

T = TypeVar("T")

CATCH_UP_S = 10

router = keyed_router("queries")

Fresh = Annotated[bool, Query(description="Wait until the view holds all that is committed.")]


class Listing(BaseModel):
    items: list[dict[str, Any]]
    next: str | None


class Total(BaseModel):
    key: str
    state: Any


class Pager:
    """A view's own cursor names a row, which the caller may not be meant to see."""

    def __init__(
        self,
        caller: Calling,
        after: str | None = None,
        limit: Annotated[int, Query(ge=1, le=200)] = 50,
    ) -> None:
        self._caller = caller
        self.where: dict[str, Any] = {
            "after": value_of(caller, "page", after) if after else None,
            "limit": limit,
        }

    async def listing(self, views: Views, page: Page[T], shows: Callable[[T], bool]) -> Listing:
        items = await views.plain(list(filter(shows, page.items)))
        return Listing(items=items, next=self.after(page))

    def after(self, page: Page[Any] | Found) -> str | None:
        return page.next and handle_for(self._caller, "page", page.next)


async def _views(backend: Shared, caller: Calling, fresh: Fresh = True) -> Views:
    if fresh:
        await backend.views.catch_up(timeout_s=CATCH_UP_S)
    return backend.views_for(caller)


Reading = Annotated[Views, Depends(_views)]
Paging = Annotated[Pager, Depends()]


async def visible(views: Views, caller: Caller, name: str, code: str) -> SessionRecord:
    session = await views.session(name)
    if session is None or not caller.may_see(name, session.agent):
        raise HttpError(404, code, f"there is none that {caller.grant.actor} may see")
    return session


@router.get("/sessions", **page_of(SessionRecord))
async def list_sessions(
    views: Reading,
    caller: Calling,
    pager: Paging,
    agent: Name | None = None,
    status: sessions.Status | None = None,
    prefix: str = "",
) -> Listing:
    """Newest first, or with a `prefix` by name."""
    if caller.sees_by_owner:
        if agent not in (None, caller.grant.name):
            return Listing(items=[], next=None)
        agent = caller.grant.name
    page = await views.sessions(agent=agent, status=status, prefix=prefix, **pager.where)
    return await pager.listing(views, page, lambda it: caller.may_see(it.name, it.agent))


@router.get("/sessions/{session:path}", **one(SessionRecord))
async def get_session(views: Reading, caller: Calling, session: Name) -> dict[str, Any]:
    return dict(await views.plain(await visible(views, caller, session, "unknown_session")))


@router.get("/operations", **page_of(OperationRecord))
async def list_operations(views: Reading, caller: Calling, pager: Paging, session: Name) -> Listing:
    """A session's operations, as they were proposed."""
    await visible(views, caller, session, "unknown_session")
    page = await views.operations(session, **pager.where)
    return await pager.listing(views, page, lambda _: True)


@router.get("/operations/{key}", **one(OperationRecord))
async def get_operation(views: Reading, caller: Calling, key: OperationKey) -> dict[str, Any]:
    operation = await views.operation(key)
    await visible(views, caller, operation.session if operation else "", Refusal.UNKNOWN_OPERATION)
    return dict(await views.plain(operation))


@router.get("/inbox", **page_of(InboxItem))
async def list_inbox(
    views: Reading, caller: Calling, pager: Paging, kind: inbox.Kind | None = None
) -> Listing:
    """What waits for a human, oldest first."""
    require(caller.grant.is_human, Refusal.ONLY_HUMANS_SUPERVISE, "the inbox is for humans")
    page = await views.inbox(kind=kind, **pager.where)
    return await pager.listing(views, page, lambda it: caller.may_see(it.session, ""))


async def _own_view(backend: Shared, caller: Calling, view: str, fresh: Fresh = True) -> Views:
    if not any(name == view for name, _ in backend.app.views):
        raise HttpError(404, "unknown_view", f"{backend.app.name} has no view of that name")
    if fresh:
        await backend.views.catch_up(view, "sessions", timeout_s=CATCH_UP_S)
    return backend.views_for(caller)


ReadingOwn = Annotated[Views, Depends(_own_view)]


def _keyed(backend: Shared, view: str) -> View[Any]:
    versions = (it for (name, _), it in backend.app.views.items() if name == view)
    latest = max(versions, key=lambda it: it.version, default=None)
    if latest is None or latest.by is None:
        raise HttpError(404, "unknown_view", "the app has no such view that goes by a field")
    return latest


Keyed = Annotated[View[Any], Depends(_keyed)]


@router.get("/totals/{view}", **page_of(Total))
async def list_totals(views: ReadingOwn, keyed: Keyed, pager: Paging, prefix: str = "") -> Listing:
    """A view that goes by a field: each key's state, merged from the sessions that you may see."""
    page = await views.page(keyed, prefix=prefix, **pager.where)
    items = [{"key": key, "state": jsonable(state)} for key, state in page.items]
    return Listing(items=items, next=pager.after(page))


@router.get("/totals/{view}/{key:path}", **one(Total))
async def get_total(views: ReadingOwn, keyed: Keyed, key: str) -> dict[str, Any]:
    return {"key": key, "state": jsonable(await views.get(keyed, key))}


@router.get("/views/{view}", **page_of(ViewState))
async def list_states(
    views: ReadingOwn, caller: Calling, pager: Paging, view: str, prefix: str = ""
) -> Listing:
    """Each session's state in one of the app's own views, by the session's name."""
    page = await views.page(view, prefix=prefix, **pager.where)
    items = []
    for name, state in page.items:
        session = await views.session(name) if caller.sees_by_owner else None
        if caller.may_see(name, session.agent if session else ""):
            items.append({"session": name, "state": state})
    return Listing(items=items, next=pager.after(page))


@router.get("/views/{view}/{session:path}", **one(ViewState))
async def get_state(views: ReadingOwn, caller: Calling, view: str, session: Name) -> dict[str, Any]:
    await visible(views, caller, session, "unknown_session")
    return {"session": session, "state": await views.get(view, session)}
