"""Finding operations across sessions, and saving them as a file."""

from typing import Any

from fastapi import Request, Response

from remit.console.api.errors import as_http_error
from remit.console.api.routing import Calling, Shared
from remit.console.api.search import Asking, download, query_of
from remit.console.web.rendering import render
from remit.console.web.visitors import signed_in_router
from remit.projections.search.query import OUTCOMES
from remit.projections.search.tables import Form
from remit.schemas.errors import RemitError

router = signed_in_router()

_FIELDS = ("q", "tool", "agent", "approver", "outcome", "since", "until")
_PATIENCE_S = 10
_BYTE_ORDER_MARK = "\ufeff"  # without it, Excel does not read a file as UTF-8


@router.get("/find")
async def find(request: Request, backend: Shared, caller: Calling, after: str = "") -> Response:
    """A search that cannot be made keeps its form, so that it can be corrected."""
    asked = {name: request.query_params.get(name, "").strip()[:1000] for name in _FIELDS}
    shown: dict[str, Any] = {"found": None, "problem": "", "status": 200}
    try:
        views = backend.views_for(caller)
        shown["found"] = await views.find(query_of(**asked), after=after, timeout_s=_PATIENCE_S)
    except RemitError as why:
        error = as_http_error(why)
        shown |= {"problem": error.detail, "status": error.status_code}
    given = {name: value for name, value in asked.items() if value}
    return render(request, "find.html", asked=asked, given=given, outcomes=OUTCOMES, **shown)


@router.get("/find.{form}")
async def save(backend: Shared, caller: Calling, query: Asking, form: Form) -> Response:
    start = _BYTE_ORDER_MARK if form == "csv" else ""
    return await download(backend.views_for(caller), query, form, start)
