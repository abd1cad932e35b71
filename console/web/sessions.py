"""Finding a session, reading its timeline, and tracing one of its effects."""

import asyncio
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from fastapi import Query, Request, Response
from fastapi.responses import RedirectResponse

from remit.console.api.errors import HttpError
from remit.console.api.keys import Caller
from remit.console.api.routing import Calling, Shared
from remit.console.web import drawing
from remit.console.web.chain import first_break
from remit.console.web.rendering import render
from remit.console.web.visitors import link, signed_in_router
from remit.insight.provenance import why
from remit.projections.phrases import SHORT_KEY, Line, Teller, entry
from remit.projections.queries.views import SessionRecord, Views
from remit.projections.sessions import Status
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision, Record
from remit.schemas.hashing import Json, sha256
from remit.storage.vault import Vault
from remit.streams.pardons import PardonedHashes

router = signed_in_router()

DECISIONS_A_PAGE = 200
MOST_OPERATIONS = 200


async def _visible(views: Views, caller: Caller, name: str) -> SessionRecord:
    session = await views.session(name)
    if session is None or not caller.may_see(name, session.agent):
        raise HttpError(404, "unknown_session", "There is no such session that you may see.")
    return session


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
    views, q = backend.views, q.strip()
    page = await views.sessions(agent=agent or None, status=status or None, prefix=q, after=after)
    rows = [row for row in page.items if caller.may_see(row.name, row.agent)]
    op = await views.operation(q) if not rows and len(q) >= SHORT_KEY else None
    if op and caller.may_see(op.session, ""):
        return RedirectResponse(link("/why", key=op.key), 303)
    grants = request.state.control.grants.values()
    return render(
        request,
        "sessions.html",
        rows=rows,
        total=page.total if caller.sees_all else None,
        next=page.next,
        agents=sorted({grant.name for grant in grants if grant.is_agent} | {agent} - {""}),
        asked={"q": q, "agent": agent, "status": status},
    )


@router.get("/session")
async def session(
    request: Request,
    backend: Shared,
    caller: Calling,
    name: str,
    at: Annotated[int | None, Query(ge=1)] = None,
    everything: bool = False,
) -> Response:
    """With `at`, the session as it stood just after that decision, folded afresh from the log."""
    views = backend.views
    latest = await _visible(views, caller, name)
    at = min(at or latest.sequence, latest.sequence)
    before = (at - 1) // DECISIONS_A_PAGE * DECISIONS_A_PAGE
    overlap = min(before, 1)  # so that the link between two pages is checked too
    wanted = min(DECISIONS_A_PAGE, latest.sequence - before) + overlap
    records = await views.records(name, after=before - overlap, limit=wanted)
    state: dict[str, Any]
    if at < latest.sequence:
        then = await views.as_of(name, sequence=at)
        state = {"session": then.session, "operations": then.operations[:MOST_OPERATIONS]}
    else:
        operations = await views.operations(name, limit=MOST_OPERATIONS)
        state = {"session": latest, "operations": operations.items}
    keyring, vault = backend.client.governor.keyring, backend.client.vault
    assert keyring
    first, pardoned = before + 1 - overlap, PardonedHashes(backend.client.settings)
    return render(
        request,
        "session.html",
        **state,
        at=at,
        last=latest.sequence,
        first=before + 1,
        until=before + len(records) - overlap,
        everything=everything,
        timeline=await asyncio.to_thread(_timeline, records[overlap:], vault, everything),
        chain_break=await asyncio.to_thread(first_break, records, first, keyring, pardoned),
        tip=sha256(records[-1].value).hex(),
    )


def _timeline(
    records: Sequence[Record], vault: Vault, everything: bool
) -> list[tuple[Json, list[Line]]]:
    teller = Teller(everything=everything)
    entries = (entry(decode(record.value, Decision), vault) for record in records)
    told = ((each, list(teller.lines(each))) for each in entries)
    return [(each, lines) for each, lines in told if lines or everything]


@router.get("/why")
async def context_graph(request: Request, backend: Shared, caller: Calling, key: str) -> Response:
    views = backend.views
    op = await views.operation(key)
    if op is None or not caller.may_see(op.session, ""):
        raise HttpError(404, "unknown_operation", "There is no such operation that you may see.")
    decisions = [decided.decision for decided in await views.decisions(op.session)]
    graph = await asyncio.to_thread(why, decisions, op.key, backend.client.vault)
    size = {"width": drawing.WIDTH, "height": drawing.HEIGHT}
    return render(request, "why.html", op=op, graph=graph, drawing=drawing.draw(graph), size=size)
