"""Streamable HTTP. Each request brings an agent's key, and is that agent's."""

import asyncio
import hmac
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from remit.agents.mcp.gateway import Context, Gateway, Terms, mcp_server
from remit.schemas.errors import Refusal, RefusalError, RemitError, require
from remit.schemas.keys import Key
from remit.streams.client.connection import Client
from remit.streams.link.requests import Unanswered

PATH = "/mcp"
LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
_DRAIN_S = 5


class Door:
    """It needs no root secret: a key is proved by the decider's accepting a run under it."""

    def __init__(self, client: Client, terms: Terms, hosts: Sequence[str], port: int) -> None:
        self._client, self._terms = client, terms
        self._gateways: dict[str, Gateway] = {}
        own = [f"{host}:{port}" for host in LOOPBACK]
        named = [each for host in hosts for each in (host, f"{host}:{port}")]
        origins = [f"{scheme}://{host}" for host in own + named for scheme in ("http", "https")]
        allowed = TransportSecuritySettings(allowed_hosts=own + named, allowed_origins=origins)
        self._guard = TransportSecurityMiddleware(allowed)
        self.mcp = StreamableHTTPSessionManager(
            mcp_server(_gateway_of), stateless=True, json_response=True
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refusal := await self._admit(Request(scope)):
            await refusal(scope, receive, send)
        else:
            await self.mcp.handle_request(scope, receive, send)

    async def _admit(self, request: Request) -> Response | None:
        if refusal := await self._guard.validate_request(request):
            return refusal
        if request.scope["path"].rstrip("/") != PATH:
            return PlainTextResponse(f"The gateway is at {PATH}.", 404)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        try:
            key = Key.parse(token if scheme.lower() == "bearer" else "")
            request.scope["gateway"] = await self._gateway(key)
        except Unanswered as error:
            return PlainTextResponse(str(error), 503)
        except RemitError as error:
            why = f" This one was refused: {error}" if isinstance(error, RefusalError) else ""
            how = "Send the output of `remit key agent:NAME` as: Authorization: Bearer KEY."
            return PlainTextResponse(how + why, 401, {"WWW-Authenticate": "Bearer"})
        return None

    async def _gateway(self, key: Key) -> Gateway:
        governor = self._client.governor
        grant = (await governor.control()).grant(key.id, self._client.link.clock())
        require(grant.is_agent, Refusal.ONLY_AGENTS_ACT)
        gateway = self._gateways.get(key.id)
        if proven := gateway.key if gateway else governor.keyring and governor.keyring.key(key.id):
            require(hmac.compare_digest(proven.secret, key.secret), Refusal.BAD_SIGNATURE)
        if gateway is None:
            gateway = Gateway(self._client, key, self._terms)
            await gateway.start()
        return self._gateways.setdefault(key.id, gateway)


def _gateway_of(context: Context) -> Gateway:
    assert context.request
    gateway: Gateway = context.request.scope["gateway"]
    return gateway


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


@asynccontextmanager
async def serving_http(
    client: Client, terms: Terms, host: str, port: int, hosts: Sequence[str] = ()
) -> AsyncIterator[str]:
    """Serve until the block ends, and give the URL. `hosts` are further names that it goes by."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise RemitError(f"Cannot listen on {host} port {port}: {error.strerror}.") from None
    port, name = listener.getsockname()[1], f"[{host}]" if ":" in host else host
    door = Door(client, terms, [name, *hosts], port)
    config = uvicorn.Config(
        door, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=_DRAIN_S
    )
    server = _Server(config)
    async with door.mcp.run():
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://{name}:{port}{PATH}"
        finally:
            server.should_exit = True
            await serving
