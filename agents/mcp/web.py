"""Streamable HTTP. Each request brings an agent's key, and is that agent's."""

import asyncio
import hmac
import socket
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace

import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Receive, Scope, Send

from remit.agents.mcp.gateway import Gateway, Terms
from remit.agents.mcp.protocol import Context, mcp_server
from remit.schemas.errors import Refusal, RefusalError, RemitError, explain_os_error, require
from remit.schemas.keys import Key, checked_actor
from remit.streams.client.connection import Client
from remit.streams.link.requests import Unanswered

PATH = "/mcp"
LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
USER_HEADER = "Remit-On-Behalf-Of"
_OF_THE_USER = (Refusal.USER_NOT_GRANTED, Refusal.ACTS_FOR_ANOTHER)
_DRAIN_S = 5
_GATEWAYS_KEPT = 1_000  # one that is dropped is started again when it is next needed


class Door:
    """It needs no root secret: a key is proved by the decider's accepting a run under it."""

    def __init__(self, client: Client, terms: Terms, hosts: Sequence[str], port: int) -> None:
        self._client, self._terms = client, terms
        self._gateways: dict[tuple[Key, str | None], Gateway] = {}
        self._proven: dict[str, Key] = {}
        own = [f"{host}:{port}" for host in LOOPBACK]
        named = [each for host in hosts for each in (host, f"{host}:{port}")]
        origins = [f"{scheme}://{host}" for host in own + named for scheme in ("http", "https")]
        allowed = TransportSecuritySettings(allowed_hosts=own + named, allowed_origins=origins)
        self._guard = TransportSecurityMiddleware(allowed)
        # Progress needs a stream. A client that accepts none gets plain JSON.
        self.streaming, self.plain = (
            StreamableHTTPSessionManager(mcp_server(_gateway_of), stateless=True, json_response=it)
            for it in (False, True)
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        if refusal := await self._admit(request):
            await refusal(scope, receive, send)
        elif "text/event-stream" in request.headers.get("accept", ""):
            await self.streaming.handle_request(scope, receive, send)
        else:
            await self.plain.handle_request(scope, receive, send)

    async def _admit(self, request: Request) -> Response | None:
        if refusal := await self._guard.validate_request(request):
            return refusal
        if request.scope["path"].rstrip("/") != PATH:
            return PlainTextResponse(f"The gateway is at {PATH}.", 404)
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        user = ", ".join(request.headers.getlist(USER_HEADER))  # two are no name
        try:
            if USER_HEADER in request.headers:
                checked_actor(f"human:{user}")
        except RemitError as error:
            return PlainTextResponse(f"{USER_HEADER}: {error}", 400)
        try:
            key = Key.parse(token if scheme.lower() == "bearer" else "")
            request.scope["gateway"] = await self._gateway(key, user or None)
        except Unanswered as error:
            return PlainTextResponse(str(error), 503)
        except RemitError as error:
            if isinstance(error, RefusalError) and error.code in _OF_THE_USER:
                return PlainTextResponse(f"{USER_HEADER} was refused: {error}", 403)
            why = f" This one was refused: {error}" if isinstance(error, RefusalError) else ""
            how = "Send the output of `remit key agent:NAME` as: Authorization: Bearer KEY."
            return PlainTextResponse(how + why, 401, {"WWW-Authenticate": "Bearer"})
        return None

    async def _gateway(self, key: Key, user: str | None) -> Gateway:
        governor = self._client.governor
        control, now_ms = await governor.control(), self._client.link.clock()
        require(control.grant(key.id, now_ms).is_agent, Refusal.ONLY_AGENTS_ACT)
        if governor.keyring:
            require(number := governor.keyring.number_of(key) or 0, Refusal.BAD_SIGNATURE)
            control.secret.require_unretired(number, key.id, now_ms)
        elif control.secret.number == 1 and (proven := self._proven.get(key.id)):
            # Until a rotation a key has one token, so no other need be tried on a decider.
            require(hmac.compare_digest(proven.secret, key.secret), Refusal.BAD_SIGNATURE)
        if (key, user) not in self._gateways:
            gateway = Gateway(self._client, key, replace(self._terms, user=user))
            await gateway.start()
            self._proven[key.id] = key
            if len(self._gateways) >= _GATEWAYS_KEPT:
                del self._gateways[next(iter(self._gateways))]
            self._gateways.setdefault((key, user), gateway)
        return self._gateways[key, user]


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
    with explain_os_error(f"Cannot listen on {host} port {port}"):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    port, name = listener.getsockname()[1], f"[{host}]" if ":" in host else host
    door = Door(client, terms, [name, *hosts], port)
    config = uvicorn.Config(
        door, lifespan="off", ws="none", log_config=None, timeout_graceful_shutdown=_DRAIN_S
    )
    server = _Server(config)
    async with door.streaming.run(), door.plain.run():
        serving = asyncio.create_task(server.serve([listener]))
        try:
            yield f"http://{name}:{port}{PATH}"
        finally:
            server.should_exit = True
            await serving
