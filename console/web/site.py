"""The console as an application of its own, so that its cookie means nothing to the API."""

from pathlib import Path

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware.sessions import SessionMiddleware
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from remit.console.api.routing import Backend
from remit.console.web import (
    ROOT,
    answers,
    halts,
    inbox,
    operations,
    outcomes,
    passkeys,
    previews,
    search,
    sessions,
    sign_in,
    status,
    timeline,
    trust,
)
from remit.console.web.indexer import Indexer
from remit.console.web.oidc import Provider
from remit.console.web.trouble import trouble
from remit.policy.control.http_key import VISIT_S
from remit.schemas.errors import RemitError

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_FROM_VIEWS = [inbox.router, outcomes.router, sessions.router, timeline.router]
ROUTERS = [
    *_FROM_VIEWS,
    *(
        it.router
        for it in (sign_in, answers, passkeys, previews, trust, operations, halts, status, search)
    ),
]


def add_console(service: FastAPI, backend: Backend, indexer: Indexer) -> None:
    settings, site = backend.client.settings, FastAPI(openapi_url=None)
    site.state.backend, site.state.indexer = backend, indexer
    site.state.provider = Provider(settings) if settings.oidc_issuer else None
    checks = backend.keys.checks
    site.add_middleware(
        SessionMiddleware,
        secret_key=checks.secret("console-cookie").hex(),
        # Cookies ignore ports, so two Remits on one host need two names.
        session_cookie="remit-" + checks.secret("console-cookie-name")[:4].hex(),
        max_age=VISIT_S,
        path=ROOT,
        https_only=(settings.console_url or "").startswith("https:"),
    )
    for kind in (HTTPException, RequestValidationError, RemitError, Exception):
        site.add_exception_handler(kind, trouble)
    for router in ROUTERS:
        site.include_router(
            router, dependencies=[Depends(status.catch_up)] * (router in _FROM_VIEWS)
        )
    site.mount(
        "/static", StaticFiles(directory=Path(__file__).with_name("static"), follow_symlink=True)
    )
    for path in ("/", ROOT, f"{ROOT}/"):
        service.add_route(path, _to_inbox, include_in_schema=False)
    service.mount(ROOT, _Guarded(site))


async def _to_inbox(_: Request) -> Response:
    return RedirectResponse(f"{ROOT}/inbox")


class _Guarded:
    """Outside the application, so that even a crash's page has the headers."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["Cache-Control"] = "no-cache" if "etag" in headers else "no-store"
            await send(message)

        await self._app(scope, receive, guarded)
