"""What routes share: the service's state, and a router that lets nobody in without a key."""

import asyncio
from collections import Counter
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response, Security
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param

from remit.apps.app import App
from remit.console.api.errors import Problem
from remit.console.api.keys import Caller, Keys
from remit.projections.queries.views import ViewBehind, Views
from remit.streams.client.connection import Client
from remit.streams.instrumentation import tracing


@dataclass(frozen=True, slots=True)
class Backend:
    """One for the whole service, at `service.state.backend`. Act through a `Caller`'s client."""

    app: App
    client: Client
    keys: Keys
    stopping: asyncio.Event
    _views: Views | None
    streams: Counter[str] = field(default_factory=Counter)  # how many each key has open

    @property
    def views(self) -> Views:
        if self._views is None:
            raise ViewBehind("This service has no views to read. Set REMIT_REDIS.")
        return self._views

    def views_for(self, caller: Caller) -> Views:
        """For a key that names its sessions, no list, count or cursor betrays any other."""
        if caller.sees_by_owner:
            return self.views.opened_by(caller.grant.name)
        if caller.sees_all:
            return self.views
        return self.views.within(lambda session: caller.may_see(session, ""))


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


Shared = Annotated[Backend, Depends(_backend)]
Calling = Annotated[Caller, Depends(_caller)]


class _KeyedRoute(APIRoute):
    """As a dependency, the check would run only after a stranger's body had been parsed."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def checked(request: Request) -> Response:
            scheme, token = get_authorization_scheme_param(request.headers.get("authorization"))
            keys = (await _backend(request)).keys
            request.state.caller = await keys.caller(token if scheme.lower() == "bearer" else "")
            with tracing.continuing(request.headers.get(tracing.HEADER)):
                return await handle(request)

        return checked


def keyed_router(tag: str, prefix: str = "/v1") -> APIRouter:
    return APIRouter(
        prefix=prefix,
        tags=[tag],
        route_class=_KeyedRoute,
        dependencies=[Security(HTTPBearer(auto_error=False))],  # only to tell OpenAPI
        responses={"4XX": {"model": Problem}, "5XX": {"model": Problem}},
        generate_unique_id_function=lambda route: route.name,
    )
