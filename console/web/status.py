"""What every page warns of: halts in force, and views that are behind the log."""

import asyncio

from fastapi import Request, Response

from remit.console.api.errors import HttpError
from remit.console.api.routing import Backend, Shared
from remit.console.web.rendering import render
from remit.console.web.visitors import signed_in_router
from remit.projections.queries.views import ViewBehind
from remit.schemas.errors import RemitError

router = signed_in_router()

_CATCH_UP_S = 1
_ANSWER_WITHIN_S = 6


async def _are_behind(backend: Backend) -> bool:
    try:
        async with asyncio.timeout(_ANSWER_WITHIN_S):
            await backend.views.catch_up(timeout_s=_CATCH_UP_S)
    except ViewBehind:
        return True
    except TimeoutError:
        detail = "Redis or Kafka does not answer, so this page cannot be read"
        raise HttpError(503, "unavailable", detail) from None
    return False


async def catch_up(request: Request, backend: Shared) -> None:
    """A page waits a moment for all that has been decided, and warns if that is not enough."""
    if request.headers.get("sec-fetch-mode", "navigate") == "navigate":
        request.state.is_behind = await _are_behind(backend)


@router.get("/status")
async def status(request: Request, backend: Shared) -> Response:
    try:
        request.state.is_behind = await _are_behind(backend)
    except (RemitError, HttpError):  # the halts must still be shown
        request.state.is_behind = True
    return render(request, "_status.html")
