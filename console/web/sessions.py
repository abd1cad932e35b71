"""Finding a session, and tracing one of its effects."""

import asyncio
from typing import Literal

from fastapi import Request, Response
from fastapi.responses import RedirectResponse

from remit.console.api.errors import HttpError
from remit.console.api.routing import Calling, Shared
from remit.console.web import drawing
from remit.console.web.rendering import render
from remit.console.web.visitors import link, signed_in_router
from remit.insight.provenance import why
from remit.projections.phrases import SHORT_KEY
from remit.projections.sessions import Status

router = signed_in_router()


@router.get("/sessions")
async def sessions(
    request: Request,
    backend: Shared,
    caller: Calling,
    q: str = "",
    agent: str = "",
    status: Status | Literal[""] = "",
    after: str | None = None,
) -> Response:
    """`q` is the start of a session's name, or of an operation's key."""
    views, q = backend.views_for(caller), q.strip()
    page = await views.sessions(agent=agent or None, status=status or None, prefix=q, after=after)
    if not page.items and len(q) >= SHORT_KEY and (op := await views.operation(q)):
        return RedirectResponse(link("/why", key=op.key), 303)
    grants = request.state.control.grants.values() if caller.sees_all else ()
    agents = {it.name for it in grants if it.is_agent} | {row.agent for row in page.items}
    return render(
        request,
        "sessions.html",
        rows=page.items,
        total=page.total if caller.sees_all else None,
        next=page.next,
        agents=sorted((agents | {agent}) - {""}),
        asked={"q": q, "agent": agent, "status": status},
    )


@router.get("/why")
async def context_graph(request: Request, backend: Shared, caller: Calling, key: str) -> Response:
    views = backend.views_for(caller)
    op = await views.operation(key)
    if op is None:
        raise HttpError(404, "unknown_operation", "There is no such operation that you may see.")
    decisions = [decided.decision for decided in await views.decisions(op.session)]
    graph = await asyncio.to_thread(why, decisions, op.key, backend.client.vault)
    size = {"width": drawing.WIDTH, "height": drawing.HEIGHT}
    undo = await views.operation(op.undo) if op.undo else None
    return render(
        request, "why.html", op=op, undo=undo, graph=graph, drawing=drawing.draw(graph), size=size
    )
