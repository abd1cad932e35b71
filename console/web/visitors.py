"""Who is at the browser. The cookie holds a key, encrypted, and every request checks its grant."""

import secrets
from collections.abc import Callable, Coroutine
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from fastapi.routing import APIRoute

from remit.console.api.errors import HttpError
from remit.console.api.keys import Caller
from remit.console.api.routing import Backend
from remit.console.web import ROOT
from remit.policy.control.http_key import VISIT_S
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import keyed
from remit.schemas.keys import Key
from remit.schemas.payloads import ErasureKey, unwrap, wrap

_NOTICE_CHARS = 160  # notices ride in the cookie, which holds 4 kB
_MOST_NOTICES = 6


async def begin_visit(request: Request, key: Key) -> Response:
    backend: Backend = request.app.state.backend
    wanted = request.session.get("wanted", f"{ROOT}/inbox")
    control = await backend.keys.control(max_age_ms=0)
    request.session.clear()
    request.session.update(
        key=(wrap(key.token.encode(), _cookie_key(backend)).inline or b"").hex(),
        until_ms=backend.client.link.clock() + VISIT_S * 1000,
        sign_outs=control.sign_outs.get(key.id, 0),
    )
    return RedirectResponse(wanted, 303)


def _cookie_key(backend: Backend) -> ErasureKey:
    """With the key itself inside, a cookie cannot be forged, even with the service's secrets."""
    return ErasureKey("visit", keyed(backend.keys.checks.secret("console-cookie"), "remit.visit"))


def csrf_token(request: Request) -> str:
    if "csrf" not in request.session:
        request.session["csrf"] = secrets.token_urlsafe(24)
    return str(request.session["csrf"])


async def require_own_form(request: Request) -> None:
    sent, expected = str((await request.form()).get("csrf")), request.session.get("csrf", "")
    is_ours = request.headers.get("sec-fetch-site", "same-origin") == "same-origin"
    if not (is_ours and expected and secrets.compare_digest(ascii(sent), ascii(expected))):
        detail = (
            "Nothing was done: that form is not from this visit. Reload the page and repeat it."
        )
        raise HttpError(403, "foreign_form", detail)


def go(request: Request, path: str, *, done: str = "", failed: tuple[str, ...] = ()) -> Response:
    """Redirect, and have the next page say what happened."""
    notices = [("good", done)] * bool(done) + [("bad", text) for text in failed]
    request.session["notices"] = [
        (tone, text.encode()[:_NOTICE_CHARS].decode(errors="ignore"))
        for tone, text in notices[:_MOST_NOTICES]
    ]
    return RedirectResponse(ROOT + path, 303)


def link(path: str, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{ROOT}{path}?{urlencode(given, doseq=True)}" if given else ROOT + path


async def visitor(request: Request) -> Caller | None:
    backend: Backend = request.app.state.backend
    if request.session.get("until_ms", 0) <= backend.client.link.clock():
        return None
    try:
        token = unwrap(bytes.fromhex(request.session["key"]), _cookie_key(backend)).decode()
        caller = await backend.keys.caller(token)
    except (RefusalError, ValueError):  # revoked, expired, or a cookie of an older release
        return None
    sign_outs = (await backend.keys.control()).sign_outs.get(caller.key.id, 0)
    return None if sign_outs > request.session.get("sign_outs", 0) else caller


class _SignedInRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            if (caller := await visitor(request)) is None:
                return _to_sign_in(request)
            request.state.caller = caller
            request.state.control = await request.app.state.backend.keys.control()
            if request.method != "GET":
                await require_own_form(request)
            return await handle(request)

        return checked


def _to_sign_in(request: Request) -> Response:
    if request.method != "GET":
        return go(request, "/sign-in", failed=("Nothing was done, since you were signed out.",))
    if request.headers.get("sec-fetch-mode", "navigate") == "navigate":
        wanted = f"{request.url.path}?{request.url.query}".rstrip("?")
        request.session["wanted"] = wanted if len(wanted) < 1000 else f"{ROOT}/inbox"
    return RedirectResponse(f"{ROOT}/sign-in", 303)


def signed_in_router() -> APIRouter:
    return APIRouter(route_class=_SignedInRoute)
