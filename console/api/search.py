"""Finding operations across the sessions that a key may see."""

from collections.abc import AsyncIterator
from typing import Annotated, Any

import fastapi
from fastapi import Depends, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from remit.console.api.queries import CATCH_UP_S, Paging
from remit.console.api.routing import Calling, Shared, keyed_router
from remit.projections.queries.views import Views
from remit.projections.search.matches import Match
from remit.projections.search.query import Query
from remit.projections.search.tables import MEDIA_TYPES, Form

router = keyed_router("queries")

Term = Annotated[str, fastapi.Query(max_length=1000)]


class Matches(BaseModel):
    items: list[Match]
    next: str | None = Field(description="Give it as `after` for the following page.")
    total: int
    searched: str = Field(description="What was searched, as a sentence.")
    unread: int = Field(description="Operations that might match, but whose data is missing.")


def query_of(
    q: Term = "",
    tool: Term = "",
    agent: Term = "",
    approver: Term = "",
    outcome: Term = "",
    session: Term = "",
    since: Term = "",
    until: Term = "",
    month: Term = "",
) -> Query:
    names: dict[str, Any] = {"tool": tool, "agent": agent, "approver": approver, "session": session}
    return Query(q, outcome=outcome, since=since, until=until, month=month, **names)


Asking = Annotated[Query, Depends(query_of)]


@router.get("/find")
async def find(backend: Shared, caller: Calling, query: Asking, pager: Paging) -> Matches:
    """Newest first. `q` holds words and FIELD=VALUE, and `month` is 2026-11, last or this."""
    found = await backend.views_for(caller).find(query, timeout_s=CATCH_UP_S, **pager.where)
    counts: dict[str, Any] = {"total": found.total, "unread": found.unread}
    return Matches(items=found.items, next=pager.after(found), searched=found.searched, **counts)


@router.get(
    "/find.{form}",
    response_class=Response,
    responses={200: {"content": {kind: {} for kind in MEDIA_TYPES.values()}}},
)
async def export_matches(backend: Shared, caller: Calling, query: Asking, form: Form) -> Response:
    """Every match, as CSV or JSON Lines."""
    return await download(backend.views_for(caller), query, form)


async def download(views: Views, query: Query, form: Form, start: str = "") -> Response:
    """The first lines are read here, so that a failure can still be answered as one."""
    chunks = views.export(query, form, timeout_s=CATCH_UP_S)
    first = await anext(chunks, "")

    async def body() -> AsyncIterator[str]:
        yield start + first
        async for chunk in chunks:
            yield chunk

    saved_as = {"Content-Disposition": f'attachment; filename="operations.{form}"'}
    return StreamingResponse(body(), headers=saved_as, media_type=MEDIA_TYPES[form])
