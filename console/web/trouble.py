"""The page for any error: what went wrong, whether anything was done, and where to go next."""

from urllib.parse import urlsplit

from fastapi import Request, Response

from remit.console.api.errors import as_http_error
from remit.console.web import ROOT
from remit.console.web.rendering import render


async def trouble(request: Request, error: Exception) -> Response:
    known, is_form = as_http_error(error), request.method != "GET"
    may_pass = known.status_code >= 500 or known.status_code == 429
    page = render(
        request,
        "trouble.html",
        status=known.status_code,
        error=known,
        retries=may_pass and not is_form,
        # A form's handler runs only once the rules in force have been read.
        was_not_begun=may_pass and is_form and not hasattr(request.state, "control"),
        back=_came_from(request),
    )
    page.headers.update(known.headers or {})
    return page


def _came_from(request: Request) -> str:
    """A path in the console, or nothing."""
    if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
        return ""
    page = urlsplit(request.headers.get("referer", ""))
    return f"{page.path}?{page.query}".rstrip("?") if page.path.startswith(f"{ROOT}/") else ""
