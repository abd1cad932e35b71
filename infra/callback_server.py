"""The port on which a worker takes its receivers' callbacks."""

import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from aiohttp import web

from remit.apps.app import App
from remit.outbox.callbacks import MAX_BYTES, Callbacks, endpoints_of
from remit.outbox.connectors.signatures import SharedSecret
from remit.projections.queries.views import Views
from remit.schemas.errors import explain_os_error
from remit.schemas.keys import Key
from remit.streams.client.connection import connect
from remit.streams.settings import Settings

log = logging.getLogger("remit.callbacks")


@asynccontextmanager
async def taking_callbacks(app: App, settings: Settings, key: Key) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        if endpoints := endpoints_of(app):
            if settings.callback_port is None:
                names = ", ".join(endpoints)
                log.warning("This worker takes no callbacks to %s. Set REMIT_CALLBACK_PORT.", names)
            else:
                await _listen(stack, app, settings, key)
        yield


async def _listen(stack: AsyncExitStack, app: App, settings: Settings, key: Key) -> None:
    views = await stack.enter_async_context(Views(settings))
    client = await stack.enter_async_context(connect(settings.model_copy(update={"key": None})))
    callbacks = Callbacks(app, key, client.link, client.vault, partial(_session_of, views))
    for endpoint, _ in callbacks.endpoints.values():
        if isinstance(endpoint.signature, SharedSecret):
            endpoint.signature({}, b"")  # raises now if its secret is missing or malformed

    async def receive(request: web.Request) -> web.Response:
        name, body = request.match_info["name"], await request.read()
        status, text = await callbacks.receive(name, request.headers, body)
        return web.Response(status=status, text=text)

    routes = web.Application(client_max_size=MAX_BYTES + 1)
    routes.router.add_post("/callbacks/{name}", receive)
    runner = web.AppRunner(routes, access_log=None, shutdown_timeout=1, auto_decompress=False)
    await runner.setup()
    stack.push_async_callback(runner.cleanup)
    host, port = settings.callback_host, settings.callback_port
    advice = "Give each worker its own REMIT_CALLBACK_PORT."
    with explain_os_error(f"Cannot listen on {host} port {port}", advice):
        await web.TCPSite(runner, host, port).start()
    log.info("Taking callbacks on %s port %d", host, runner.addresses[0][1])


async def _session_of(views: Views, key: str) -> str | None:
    """The view gives only the address. The decider checks that the session has the operation."""
    if (op := await views.operation(key)) is None:
        await views.catch_up()
        op = await views.operation(key)
    return op.session if op else None
