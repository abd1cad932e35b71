"""Putting a request on the wire. Nothing that could act is ever sent twice behind Remit's back."""

from contextlib import aclosing
from functools import cache

import httpx

from remit.apps.operation import Operation, Retry
from remit.outbox.connectors.answers import Answer
from remit.outbox.connectors.secrets import Revealed
from remit.streams.tls import lenient

CONNECT_TIMEOUT_S = 3
_tls = cache(lambda: lenient(httpx.create_ssl_context()))


async def exchange(request: httpx.Request, revealed: Revealed) -> Answer:
    """On a connection of its own: a kept one that has gone stale would leave a write in doubt.

    The bare transport follows no redirect, keeps no cookie and logs no URL.
    """
    request.extensions["timeout"] = {"connect": CONNECT_TIMEOUT_S}
    async with httpx.AsyncHTTPTransport(verify=_tls()) as transport:
        try:
            response = await transport.handle_async_request(request)
        except (httpx.ConnectError, httpx.ConnectTimeout) as error:
            raise Retry(f"Cannot connect to {request.url.host}: {error!r}") from None
        async with aclosing(response):
            return await Answer.of(response, revealed)


async def write(op: Operation, request: httpx.Request, revealed: Revealed) -> Answer:
    """Send it under the operation's key, and raise unless it worked.

    A receiver may save an error under a key. If every earlier attempt is known not to have
    happened, such a key is spent, and the next in `key`, `key-2`, `key-3` is used. Each attempt
    starts from the first, so the receiver can still answer that one of them did work.
    """
    for number in range(1, op.attempt + 1):
        request.headers["Idempotency-Key"] = op.key if number == 1 else f"{op.key}-{number}"
        answer = await exchange(request, revealed)
        if op.is_resend or not answer.is_saved_error:
            break
    answer.require_success()
    return answer
