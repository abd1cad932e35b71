"""What became of the calls that a human has just answered, read from the views.

An answer never leads straight to the next card, where a second click would answer that unread.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple

from fastapi import Query, Request, Response

from remit.console.api.keys import Caller
from remit.console.api.routing import Backend, Calling, Shared
from remit.console.web import ROOT
from remit.console.web.inbox import Place, Where, cards
from remit.console.web.rendering import render
from remit.console.web.visitors import go, link, signed_in_router
from remit.projections.queries.reader import MAX_PAGE
from remit.projections.queries.views import InboxItem, OperationRecord

router = signed_in_router()

SETTLE_S = 1
_POLL_S = 0.05

Keys = Annotated[list[str], Query(default_factory=list, max_length=MAX_PAGE)]


class Fate(NamedTuple):
    words: str
    tone: str = ""


_FATES = {
    "executed": Fate("done", "good"),
    "pending": Fate("still waiting", "warn"),
    "waiting": Fate("waiting to be sent", "warn"),
    "proposed": Fate("waiting for more budget", "warn"),
    "accepted": Fate("accepted, and not yet confirmed", "warn"),
    "bounced": Fate("bounced", "bad"),
    "ambiguous": Fate("in doubt", "bad"),
    "denied": Fate("denied", "bad"),
    "failed": Fate("failed", "bad"),
    "expired": Fate("expired", "bad"),
    "rejected": Fate("rejected"),
    "withdrawn": Fate("withdrawn"),
}


def _fate_of(op: OperationRecord) -> Fate:
    return Fate("halted", "warn") if op.halted else _FATES.get(op.status, Fate("under way"))


async def _operations(backend: Backend, caller: Caller, keys: list[str]) -> list[OperationRecord]:
    views = backend.views_for(caller)
    return [op for key in dict.fromkeys(keys) if (op := await views.operation(key))]


async def settle(backend: Backend, caller: Caller, keys: list[str]) -> None:
    """Most calls end in a moment, and then the first page can already say how."""
    with suppress(TimeoutError):
        async with asyncio.timeout(SETTLE_S):
            while ops := await _operations(backend, caller, keys):
                keys = [op.key for op in ops if not op.is_at_rest]
                await asyncio.sleep(_POLL_S if keys else 0)


def to_outcomes(
    request: Request, place: Place, keys: list[str], *, done: str = "", failed: Sequence[str] = ()
) -> Response:
    path = link("/inbox/answered", kind=place.kind, key=keys).removeprefix(ROOT)
    told = (
        f"Nothing was done{f' for {count} of them' if len(keys) > 1 else ''}. {problem}"
        for problem, count in Counter(failed).items()
    )
    return go(request, path, done=done, failed=tuple(told))


async def _outcomes(backend: Backend, caller: Caller, keys: list[str]) -> dict[str, Any]:
    ops = await _operations(backend, caller, keys)
    items = [InboxItem("pending", op.key, op.session, op.proposed_ms, None, op) for op in ops]
    fates = list(map(_fate_of, ops))
    rows = list(zip(await cards(backend, items), fates, strict=True))
    return {"rows": rows, "counts": Counter(fates)}


@router.get("/inbox/answered")
async def answered(
    request: Request, backend: Shared, caller: Calling, place: Where, key: Keys
) -> Response:
    return render(request, "answered.html", place=place, **await _outcomes(backend, caller, key))


@router.get("/inbox/outcomes")
async def outcomes(request: Request, backend: Shared, caller: Calling, key: Keys) -> Response:
    return render(request, "_outcomes.html", **await _outcomes(backend, caller, key))
