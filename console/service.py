"""The `http` role: the API and the console, on one port."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager, nullcontext
from importlib.metadata import version

import uvicorn
from fastapi import FastAPI

from remit.apps.app import App
from remit.console.api import (
    about,
    queries,
    registry,
    runs,
    search,
    shared_registry,
    stream,
    supervision,
    waiting,
)
from remit.console.api.briefed import BriefedGovernor, connect_service
from remit.console.api.errors import answer_errors
from remit.console.api.keys import Keys
from remit.console.api.limits import BodyCap
from remit.console.api.routing import Backend
from remit.console.web.indexer import Indexer
from remit.console.web.oidc import require_able_to_sign_in
from remit.console.web.site import add_console
from remit.projections.queries.views import Views
from remit.schemas.errors import explain_os_error
from remit.schemas.partitions import PARTITION
from remit.streams.client.connection import Client
from remit.streams.settings import Settings

_log = logging.getLogger("remit.http")

DRAIN_S = 15

ROUTERS = [
    about.open_router,
    about.router,
    runs.router,
    waiting.router,
    supervision.router,
    queries.router,
    search.router,
    stream.router,
    registry.router,
    shared_registry.router,
]


@asynccontextmanager
async def http_service(app: App, client: Client, stopping: asyncio.Event) -> AsyncIterator[FastAPI]:
    """Given the client of `remit.testing`, it serves with no Kafka."""
    # FastAPI's own pages need no key, and load their scripts from another host.
    service = FastAPI(title=f"Remit: {app.name}", version=version("remit"), openapi_url=None)
    keys, views = Keys(client), Views(client.settings) if client.settings.redis else None
    service.state.backend = Backend(app, client, keys, stopping, views)
    service.add_middleware(BodyCap)
    answer_errors(service)
    for router in ROUTERS:
        service.include_router(router)
    indexer = Indexer(client.settings)
    add_console(service, service.state.backend, indexer)
    async with views or nullcontext(), aclosing(indexer):
        with client.link.watch(f"{PARTITION}0", keys.hear):
            yield service


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals belong to the process, which may run other roles too."""
        yield


@asynccontextmanager
async def listening(service: FastAPI, host: str, port: int) -> AsyncIterator[str]:
    """Serve until the block ends, and give the address. Port 0 takes any free one."""
    is_ipv6, advice = ":" in host, "Set REMIT_HTTP_HOST or REMIT_HTTP_PORT."
    with explain_os_error(f"Cannot listen on {host} port {port}", advice):
        family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(
        service,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=DRAIN_S,
    )
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield f"http://{f'[{host}]' if is_ipv6 else host}:{listener.getsockname()[1]}"
    finally:
        service.state.backend.stopping.set()
        server.should_exit = True
        await serving


async def run_http(
    app: App, settings: Settings, stop: asyncio.Event, ready: Callable[[], None]
) -> None:
    async with connect_service(settings, stop) as client:
        if client is None:
            return
        if settings.oidc_issuer and isinstance(governor := client.governor, BriefedGovernor):
            require_able_to_sign_in(
                settings, (await governor.control()).grants[governor.own_key.id]
            )
        async with (
            http_service(app, client, stop) as service,
            listening(service, settings.http_host, settings.http_port) as address,
        ):
            _log.info("Listening on %s", address)
            ready()
            await stop.wait()
