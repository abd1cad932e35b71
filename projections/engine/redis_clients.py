"""Every Redis client is made here, so that each follows the primary through a failover.

Left alone, a connection stays with a primary that has been demoted, and its writes fail for ever.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import chain
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
import redis.asyncio
from redis.exceptions import MasterDownError, ReadOnlyError
from redis.sentinel import MasterNotFoundError, Sentinel

from remit.schemas.errors import RemitError
from remit.streams import tls
from remit.streams.settings import Settings

Address = tuple[str, int]

LOOK_EVERY_S = 1.0
_LOOK_S = 1.0
# A primary that dies in silence is noticed only by this. The URL may set others.
_TIMEOUTS = {"socket_timeout": 5, "socket_connect_timeout": 2}
_AWAY = (redis.ConnectionError, redis.TimeoutError)
_CLUSTER = (
    "Redis is in cluster mode, which Remit does not support. Set REMIT_REDIS to a server with "
    "cluster mode off. For failover, give that server a replica."
)
_SENTINEL = (
    "REMIT_REDIS names a sentinel. Put that address in REMIT_REDIS_SENTINELS, and the primary's "
    "name in REMIT_REDIS, as in redis://mymaster/0."
)


class RedisUnreachable(RemitError):
    """Redis cannot serve the views."""


class RedisUnfit(RedisUnreachable):
    """What REMIT_REDIS names is not a server that Remit can use."""


def connect(settings: Settings, **options: Any) -> redis.Redis:
    return redis.Redis.from_url(
        settings.redis_url, **_options(settings, redis, _Blocking), **options
    )


def connect_async(settings: Settings) -> redis.asyncio.Redis:
    return redis.asyncio.Redis.from_url(
        settings.redis_url, **_options(settings, redis.asyncio, _Async)
    )


@contextmanager
def explained(settings: Settings) -> Iterator[None]:
    """Turn redis-py's errors into ones that name the cause."""
    try:
        yield
    except (ReadOnlyError, MasterDownError):
        raise RedisUnreachable(
            "Redis is a read-only replica. Unless it is failing over, set REMIT_REDIS to the "
            "primary's address, or set REMIT_REDIS_SENTINELS."
        ) from None
    except MasterNotFoundError as error:
        raise RedisUnreachable(str(error)) from None
    except _AWAY as error:
        if why := tls.distrust(error):
            hint = "Check the host and `ssl_ca_certs` in REMIT_REDIS."
            raise RedisUnreachable(f"Redis's certificate is not trusted ({why}). {hint}") from None
        hint = "Is `remit dev` running?" if settings.dev else "Check REMIT_REDIS."
        said = str(error).rstrip(".")
        raise RedisUnreachable(f"Redis does not answer ({said}). {hint}") from None


def _options(settings: Settings, library: Any, following: type) -> dict[str, Any]:
    named = library.connection.parse_url(settings.redis_url)
    plain = named.get("connection_class", library.Connection)
    sentinels = tuple(settings.redis_sentinel_urls)
    name = urlsplit(settings.redis_url).netloc.rpartition("@")[2].partition(":")[0]  # in its case
    locate = _locator(sentinels, unquote(name)) if sentinels else None
    kind = _kind(following, plain, locate)
    return {"connection_class": kind} | _TIMEOUTS | _trust(settings.redis_url)


@lru_cache(maxsize=32)
def _kind(following: type, plain: type, locate: Callable[[], Address] | None) -> type:
    return type(
        plain.__name__, (following, plain), {"locate": staticmethod(locate) if locate else None}
    )


def _trust(url: str) -> dict[str, Any]:
    return {"ssl_exclude_verify_flags": [tls.PEDANTRY]} if url.startswith("rediss:") else {}


@lru_cache(maxsize=8)
def _locator(urls: tuple[str, ...], name: str) -> Callable[[], Address]:
    """Asks the sentinels where the primary is."""
    brief: dict[str, Any] = dict.fromkeys(_TIMEOUTS, _LOOK_S)
    sentinels: Any = Sentinel([])
    sentinels.sentinels = [redis.Redis.from_url(url, **brief, **_trust(url)) for url in urls]

    def locate() -> Address:
        try:
            host, port = sentinels.discover_master(name)
        except MasterNotFoundError:  # whose text describes each connection at length
            raise MasterNotFoundError(
                f"No sentinel knows of a working primary called {name}. "
                "Check REMIT_REDIS_SENTINELS, and that name in REMIT_REDIS."
            ) from None
        return host, port

    return locate


class _Following:
    """A pool calls `connect` whenever it lends a connection, so never within a transaction.

    At most once a second, that looks at whether the server is still the primary, and dials again
    if it is not. A replica that is found again is kept, since it may be meant for reading.
    """

    host: str
    port: int
    locate: Callable[[], Address] | None
    _look_at_s = 0.0

    def _is_due(self) -> bool:
        return time.monotonic() >= self._look_at_s

    def _has_moved(self) -> bool:
        """While no sentinel can say, an open connection is kept."""
        with suppress(MasterNotFoundError):
            return self.locate is not None and self.locate() != (self.host, self.port)
        return False

    def _is_primary(self, hello: Any) -> bool:
        """`hello` is empty from a proxy that will not say, and follows the primary itself."""
        self._look_at_s = time.monotonic() + LOOK_EVERY_S
        words = [each.decode() if isinstance(each, bytes) else each for each in _flat(hello)]
        said = dict(zip(words[::2], words[1::2], strict=True))
        if said.get("mode") == "cluster":
            raise RedisUnfit(_CLUSTER)
        if said.get("mode") == "sentinel":
            raise RedisUnfit(_SENTINEL)
        return said.get("role") != "replica"


def _flat(answer: Any) -> Iterable[Any]:
    """The protocol's version 3 gives a map where version 2 gives a list."""
    return chain.from_iterable(answer.items()) if isinstance(answer, dict) else answer


def _unfit(error: Exception) -> Exception:
    """A cluster refuses SELECT, which comes before any look at it."""
    return RedisUnfit(_CLUSTER) if "not allowed in cluster mode" in str(error) else error


class _Blocking(_Following):
    def connect(self: Any) -> None:
        if self._sock and self._is_due():
            try:
                if self._has_moved() or not self._is_primary(self._hello(timeout=_LOOK_S)):
                    self.disconnect()
            except _AWAY:
                self.disconnect()
        if not self._sock:
            if self.locate:
                self.host, self.port = self.locate()
            try:
                super().connect()  # type: ignore[misc]
                self._is_primary(self._hello())
            except (RedisUnfit, redis.ResponseError) as error:
                self.disconnect()
                raise _unfit(error) from None

    def _hello(self: Any, **waiting: float) -> Any:
        self.send_command("HELLO")
        with suppress(redis.ResponseError):
            return self.read_response(**waiting)
        return []


class _Async(_Following):
    async def connect(self: Any) -> None:
        if self.is_connected and self._is_due():
            try:
                has_moved = self.locate and await asyncio.to_thread(self._has_moved)
                async with asyncio.timeout(_LOOK_S):
                    is_wrong = has_moved or not self._is_primary(await self._hello())
                if is_wrong:
                    await self.disconnect(nowait=True)
            except (*_AWAY, TimeoutError):
                await self.disconnect(nowait=True)
        if not self.is_connected:
            if self.locate:
                self.host, self.port = await asyncio.to_thread(self.locate)
            try:
                await super().connect()  # type: ignore[misc]
                self._is_primary(await self._hello())
            except (RedisUnfit, redis.ResponseError) as error:
                await self.disconnect()
                raise _unfit(error) from None

    async def _hello(self: Any) -> Any:
        await self.send_command("HELLO")
        with suppress(redis.ResponseError):
            return await self.read_response()
        return []
