"""What one request, and one key, may ask of the service."""

import math

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from remit.console.api.errors import HttpError
from remit.kernel.partition.ports import Clock
from remit.schemas.errors import Refusal

MAX_BODY_BYTES = 2 * 1024 * 1024


class BodyCap:
    """Refuses a body by its declared length before reading it, or else as it passes the cap."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def capped() -> Message:
            nonlocal received
            _check(int(Headers(scope=scope).get("content-length", 0)))
            message = await receive()
            received += len(message.get("body", b""))
            _check(received)
            return message

        await self._app(scope, capped if scope["type"] == "http" else receive, send)


def _check(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise HttpError(413, Refusal.OVERSIZED, f"a request may take {MAX_BODY_BYTES:,} bytes")


class RateLimit:
    """A token bucket for each key, which holds one second's worth of requests."""

    def __init__(self, per_s: int, clock: Clock) -> None:
        self._per_s, self._clock = per_s, clock
        self._buckets: dict[str, tuple[float, int]] = {}

    def spend(self, key_id: str) -> None:
        now_ms = self._clock()
        tokens, then_ms = self._buckets.get(key_id, (self._per_s, now_ms))
        tokens = min(self._per_s, tokens + max(0, now_ms - then_ms) * self._per_s / 1000)
        if tokens < 1:
            wait = {"Retry-After": str(math.ceil((1 - tokens) / self._per_s))}
            detail = f"a key may make {self._per_s:,} requests a second"
            raise HttpError(429, "rate_limited", detail, wait)
        self._buckets[key_id] = tokens - 1, now_ms
