"""The inbox: a live list of what waits, beside the card of one item."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from fastapi import Depends, Query, Request, Response

from remit.console.api.keys import Caller
from remit.console.api.routing import Backend, Calling, Shared
from remit.console.web.cards import Background, Card, background_of, card_of
from remit.console.web.rendering import render
from remit.console.web.visitors import go, signed_in_router
from remit.insight.precedents.forecasts import in_words
from remit.insight.trust import Trust
from remit.projections.inbox import Kind
from remit.projections.queries.reader import MAX_PAGE
from remit.projections.queries.views import InboxItem

router = signed_in_router()

PAGE = 50
LONGEST_READ = 2_000  # decisions


@dataclass(frozen=True, slots=True)
class Place:
    """Which part of the inbox is listed. Links and forms carry it along."""

    kind: Kind | None = None
    after: str | None = None


Where = Annotated[Place, Depends()]


async def waiting(backend: Backend, caller: Caller, key: str) -> InboxItem | None:
    item = await backend.views.waiting(key)
    return item if item and caller.may_see(item.session, "") else None


async def cards(backend: Backend, items: list[InboxItem], *, brief: bool = False) -> list[Card]:
    control, vault = await backend.keys.control(), backend.client.vault
    return await asyncio.to_thread(
        lambda: [card_of(item, control, vault, brief=brief) for item in items]
    )


async def _listing(backend: Backend, caller: Caller, place: Place) -> dict[str, Any]:
    page = await backend.views_for(caller).inbox(kind=place.kind, after=place.after, limit=PAGE)
    is_counted = caller.sees_all or not (page.next or place.after)
    return {
        "rows": await cards(backend, page.items, brief=True),
        "total": page.total if is_counted else None,
        "next": page.next,
        "place": place,
    }


async def _background(backend: Backend, item: InboxItem) -> Background | None:
    session = await backend.views.session(item.session)
    if session is None or session.sequence > LONGEST_READ:
        return None
    decisions = [it.decision for it in await backend.views.decisions(item.session)]
    if item.operation and len(decisions) < item.operation.sequence:
        return None  # the sessions view has yet to catch up with the inbox
    return await asyncio.to_thread(background_of, item, decisions, backend.client.vault)


async def _untrusted(backend: Backend, item: InboxItem) -> bool | None:
    """Whether its session has read untrusted content, if the sessions view has got that far."""
    session = await backend.views.session(item.session)
    is_known = session and session.sequence >= (item.operation.sequence if item.operation else 0)
    return session.untrusted if session and is_known else None


async def _history(request: Request, item: InboxItem | None) -> dict[str, Any]:
    """It comes from every session, so a key that names only some sees none."""
    if not (item and item.kind == "pending" and request.state.caller.sees_all):
        return {"precedents": None}
    trust: Trust = await request.app.state.indexer.trust()
    forecast = await asyncio.to_thread(trust.forecast, item.key)
    is_recorded = forecast and request.state.control.has_switched
    return {
        "precedents": await asyncio.to_thread(trust.precedents, item.key),
        "forecast": in_words(forecast) if forecast else {},
        "to_record": msgspec.json.encode(forecast).decode() if is_recorded else "",
    }


async def inbox_page(
    request: Request,
    place: Place,
    key: str | None,
    problem: str = "",
    typed: Mapping[str, str] | None = None,
) -> Response:
    """After a refusal, the card comes back with the `problem` and with what was `typed`."""
    backend, caller = request.app.state.backend, request.state.caller
    listing = await _listing(backend, caller, place)
    first = listing["rows"][0].item if listing["rows"] else None
    item = await waiting(backend, caller, key) if key else first
    card = (await cards(backend, [item]))[0] if item else None
    return render(
        request,
        "inbox.html",
        409 if problem else 200,
        **listing,
        card=card,
        background=await _background(backend, item) if item else None,
        is_untrusted=await _untrusted(backend, item) if item else None,
        **await _history(request, item),
        chosen=item.key if item else key,
        is_asked_for=bool(key),
        problem=problem,
        # Edits of an earlier card must not be laid over one that has changed.
        typed=typed if typed and card and typed.get("item") == card.shown else {},
    )


@router.get("/inbox")
async def inbox(request: Request, place: Where, key: str | None = None) -> Response:
    return await inbox_page(request, place, key)


@router.get("/inbox/list")
async def listed(
    request: Request, backend: Shared, caller: Calling, place: Where, key: str | None = None
) -> Response:
    return render(request, "_waiting.html", chosen=key, **await _listing(backend, caller, place))


@router.get("/inbox/precedents")
async def precedents(request: Request, backend: Shared, caller: Calling, key: str) -> Response:
    found = await _history(request, await waiting(backend, caller, key))
    return render(request, "_precedents.html", **found)


@router.get("/inbox/change")
async def change(request: Request, backend: Shared, caller: Calling, shown: str) -> Response:
    """A card is never redrawn under a human's hand. This says when it has gone stale."""
    key = shown.partition(":")[0]
    item = await waiting(backend, caller, key)
    now = (await cards(backend, [item], brief=True))[0].shown if item else None
    return render(request, "_change.html", key=key, is_gone=not item, is_same=now == shown)


@router.get("/inbox/review")
async def review(
    request: Request,
    backend: Shared,
    caller: Calling,
    key: Annotated[list[str], Query(default_factory=list, max_length=MAX_PAGE)],
) -> Response:
    """Several at once, each with all that its approval binds."""
    found = [await waiting(backend, caller, each) for each in dict.fromkeys(key)]
    items = [item for item in found if item and item.kind == "pending"]
    if not items:
        return go(request, "/inbox", failed=("Tick some items that are still waiting.",))
    untrusted = {item.key: await _untrusted(backend, item) for item in items}
    return render(request, "review.html", cards=await cards(backend, items), untrusted=untrusted)
