"""Frames over a WebSocket, which must have TLS unless it stays on this machine."""

import asyncio
import ipaddress
import logging
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, Generic, Protocol, TypeVar
from urllib.parse import urlsplit

import msgspec
from websockets.asyncio.client import connect
from websockets.asyncio.connection import Connection
from websockets.asyncio.server import Server, serve
from websockets.exceptions import ConnectionClosed, WebSocketException

from remit.schemas.errors import RemitError, explain_os_error
from remit.streams.direct.certificate import presenting
from remit.streams.direct.frames import VERSION, Frame, FromCaller, FromDecider
from remit.streams.settings import Settings
from remit.streams.tls import trusting

F = TypeVar("F")

MAX_MESSAGE_BYTES = 4 << 20
MAX_UNSENT_BYTES = 32 << 20  # a caller that reads no faster is cut off, and catches up from the log
_BATCH_BYTES = 256 << 10

_log = logging.getLogger("remit.direct")
_log.addHandler(logging.NullHandler())
_quiet = _log.getChild("websockets")  # it would log each connection, and each probe of the port
_quiet.setLevel(logging.CRITICAL)
_encode = msgspec.msgpack.Encoder().encode
_OPTIONS: dict[str, Any] = {
    "subprotocols": [VERSION],
    "compression": None,
    "max_size": MAX_MESSAGE_BYTES,
    "max_queue": 4,
    "open_timeout": 5,
    "ping_interval": 2,
    "ping_timeout": 4,
    "close_timeout": 1,
    "logger": _quiet,
}


class Channel(Protocol[F]):
    def send(self, frame: Frame) -> None:
        """It never waits or fails. If the connection is lost, `receive` says so."""

    async def receive(self) -> list[F]:
        """Raises `ConnectionError` when the connection has ended."""

    def cut(self) -> None: ...


class _Socket(Generic[F]):
    """Frames that are sent in one turn of the event loop share a message."""

    def __init__(self, connection: Connection, frames: Any) -> None:
        self._connection = connection
        self._decode = msgspec.msgpack.Decoder(list[frames]).decode
        self._unsent: list[msgspec.Raw] = []
        self._unsent_bytes = 0
        self._has_frames = asyncio.Event()

    def send(self, frame: Frame) -> None:
        self._unsent.append(raw := msgspec.Raw(_encode(frame)))
        self._unsent_bytes += len(raw)
        self._has_frames.set()
        if self._unsent_bytes > MAX_UNSENT_BYTES:
            self._unsent.clear()
            self.cut()

    async def receive(self) -> list[F]:
        try:
            frames: list[F] = self._decode(await self._connection.recv(decode=False))
        except (ConnectionClosed, msgspec.DecodeError) as error:
            raise ConnectionError(str(error)) from None
        return frames

    def cut(self) -> None:
        self._connection.transport.abort()

    @asynccontextmanager
    async def sending(self) -> AsyncIterator[None]:
        writer = asyncio.create_task(self._write())
        try:
            yield
            await asyncio.sleep(0)  # for the last frames
        finally:
            writer.cancel()

    async def _write(self) -> None:
        with suppress(ConnectionClosed):
            while await self._has_frames.wait():
                count = size = 0
                while count < len(self._unsent) and size < _BATCH_BYTES:
                    size, count = size + len(self._unsent[count]), count + 1
                batch, self._unsent = self._unsent[:count], self._unsent[count:]
                self._unsent_bytes -= size
                if not self._unsent:
                    self._has_frames.clear()
                await self._connection.send(_encode(batch))


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


def checked_address(address: str, setting: str) -> str:
    try:
        parts = urlsplit(address)
        is_whole = parts.scheme in ("ws", "wss") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole or "@" in address or " " in address:
        raise RemitError(f"{setting} must look like wss://decider.example.com:8701.")
    if parts.scheme == "ws" and not is_loopback(parts.hostname):
        raise RemitError(f"{setting} leaves this machine, so it needs TLS: write wss://, not ws://")
    return address


@asynccontextmanager
async def dial(address: str, settings: Settings) -> AsyncIterator[Channel[FromDecider]]:
    """Raises `OSError` if no decider answers there."""
    tls = None
    if checked_address(address, "A decider's address").startswith("wss:"):
        try:
            tls = trusting(settings.direct_ca_file)
        except OSError as error:
            raise RemitError(f"Cannot read REMIT_DIRECT_CA_FILE as PEM: {error}") from None
    try:
        connection = await connect(address, ssl=tls, proxy=None, **_OPTIONS)
    except (WebSocketException, EOFError) as error:
        raise ConnectionError(f"what answers there is not a decider ({error})") from None
    socket = _Socket[FromDecider](connection, FromDecider)
    async with connection, socket.sending():
        yield socket


@asynccontextmanager
async def listening(
    settings: Settings, answer: Callable[[Channel[FromCaller]], Awaitable[None]]
) -> AsyncIterator[str]:
    """Serve each caller with `answer`. Gives the address by which callers reach this process."""

    async def accept(connection: Connection) -> None:
        socket = _Socket[FromCaller](connection, FromCaller)
        try:
            async with socket.sending():
                with suppress(ConnectionError, TimeoutError):
                    await answer(socket)
        except Exception:
            _log.exception("A direct connection failed")

    host, tls = settings.direct_host, _server_tls(settings)
    advice = "Set REMIT_DIRECT_HOST or REMIT_DIRECT_PORT."
    with explain_os_error(f"Cannot listen on {host}:{settings.direct_port}", advice):
        # With no origin allowed, no web page can make a browser connect.
        server = await serve(
            accept, host, settings.direct_port, ssl=tls, origins=[None], **_OPTIONS
        )
    async with server:
        yield _address_of(server, settings)


def _server_tls(settings: Settings) -> ssl.SSLContext | None:
    if not (cert := settings.direct_cert_file):
        if is_loopback(settings.direct_host):
            return None
        raise RemitError("Beyond loopback the direct route needs TLS. Set REMIT_DIRECT_CERT_FILE.")
    return presenting(cert, settings.direct_key_file)


def _address_of(server: Server, settings: Settings) -> str:
    if settings.direct_url:
        return checked_address(settings.direct_url, "REMIT_DIRECT_URL")
    bound, port = next(iter(server.sockets)).getsockname()[:2]
    if ipaddress.ip_address(bound).is_unspecified:
        raise RemitError(f"Callers cannot dial {bound}. Set REMIT_DIRECT_URL to what they can.")
    host = f"[{settings.direct_host}]" if ":" in settings.direct_host else settings.direct_host
    return f"{'wss' if settings.direct_cert_file else 'ws'}://{host}:{port}"
