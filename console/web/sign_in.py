"""The only routes that a stranger may use: the ways in, and the way out."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response
from msgspec.structs import replace

from remit.console.api.errors import HttpError
from remit.console.api.routing import Shared
from remit.console.web import links
from remit.console.web.oidc import Provider
from remit.console.web.rendering import render
from remit.console.web.visitors import begin_visit, go, require_own_form, visitor
from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.visits import SignedOut

router = APIRouter()

_NO_KEY = "That is not a key of this Remit. Make one with: remit key human:NAME"
_REFUSALS: dict[str, str] = {
    Refusal.KEY_REVOKED: "That key has been revoked. Ask an admin for another.",
    Refusal.GRANT_EXPIRED: "That key has expired. Ask an admin for another.",
}


async def _provider(request: Request) -> Provider:
    provider: Provider | None = request.app.state.provider
    if provider is None:
        raise HttpError(404, "no_provider", "No identity provider is set. See REMIT_OIDC_ISSUER.")
    return provider


Configured = Annotated[Provider, Depends(_provider)]


def _form(request: Request, problem: str = "") -> Response:
    has_provider, status = request.app.state.provider is not None, 403 if problem else 200
    return render(request, "sign_in.html", status, has_provider=has_provider, problem=problem)


@router.get("/sign-in")
async def form(request: Request) -> Response:
    return _form(request)


@router.post("/sign-in", dependencies=[Depends(require_own_form)])
async def with_key(request: Request, backend: Shared, key: Annotated[str, Form()] = "") -> Response:
    try:
        caller = await backend.keys.caller(key)
    except RefusalError as why:
        return _form(request, _REFUSALS.get(why.code, _NO_KEY))
    if not caller.grant.is_human:
        return _form(request, f"That key is for {caller.grant.actor}. Only humans sign in here.")
    return await begin_visit(request, caller.key)


@router.get("/sign-in/link")
async def with_link(request: Request, backend: Shared, token: str = "") -> Response:
    settings = backend.client.settings
    if settings.dev and (actor := await asyncio.to_thread(links.spend, settings.home, token)):
        return await begin_visit(request, await backend.client.governor.borrow(actor))
    if await visitor(request):
        return go(request, "/inbox")
    return _form(request, "That link has been used, or is over a day old. Sign in with a key.")


@router.get("/sign-in/oidc")
async def to_provider(request: Request, provider: Configured) -> Response:
    try:
        return await provider.redirect(request)
    except HttpError as why:
        return _form(request, why.detail)


@router.get("/sign-in/oidc/back")
async def from_provider(request: Request, backend: Shared, provider: Configured) -> Response:
    try:
        key = await provider.admit(backend, await provider.claims(request))
    except HttpError as why:
        return _form(request, why.detail)
    return await begin_visit(request, key)


@router.post("/sign-out", dependencies=[Depends(require_own_form)])
async def sign_out(request: Request, backend: Shared) -> Response:
    """It is recorded on the control topic, so that no replica honours a copy of the cookie."""
    caller, governor, warnings = await visitor(request), backend.client.governor, []
    if caller:
        own, terms = backend.keys.checks.own_key, caller.grant.terms
        if terms.account:
            # The grant was made for this visit. To revoke it would also take back its approvals.
            await governor.change(replace(terms, expires_ms=1), own, wait=False)
        elif (await backend.keys.control()).has_switched:
            await governor.change(SignedOut(terms.key_id), own, wait=False)
        else:
            warnings.append("A copy of your cookie still works. An admin must run: remit upgrade")
        await backend.keys.control(max_age_ms=0)
    request.session.clear()
    return go(request, "/sign-in", done="You are signed out.", failed=tuple(warnings))
