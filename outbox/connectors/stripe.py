"""Stripe's own SDK writes each request and reads each reply. Remit sends it, and sorts the end."""

from collections.abc import Mapping
from typing import Any

import httpx
from stripe import HTTPClient, StripeClient

from remit.apps.operation import InDoubt, Operation, Retry
from remit.kernel.tools import Refused
from remit.outbox.connectors.answers import Answer
from remit.outbox.connectors.exchange import exchange, write
from remit.outbox.connectors.secrets import Revealed, Secret, require_secret, revealing


class Stripe:
    """`options` go to `StripeClient`, such as `stripe_version` and `stripe_account`."""

    def __init__(self, key: Secret, **options: Any) -> None:
        require_secret("Stripe's key", key)
        self._key, self._options = key, options
        self._client("unused", _Transport(None, key))  # so that a misspelt option fails now

    def client(self, op: Operation | None = None) -> StripeClient:
        """Call its `…_async` methods. It can read, and given the operation, make one write."""
        return self._client(Revealed().value(self._key), _Transport(op, self._key))

    def _client(self, key: str, transport: HTTPClient) -> StripeClient:
        return StripeClient(key, http_client=transport, max_network_retries=0, **self._options)


class _Transport(HTTPClient):
    name = "remit"

    def __init__(self, op: Operation | None, key: Secret) -> None:
        super().__init__()
        self._op, self._key, self._has_written = op, key, False

    def request(self, *_: Any, **__: Any) -> Any:
        raise Refused("Call the SDK's `…_async` methods, so that a deadline can stop them.")

    async def request_async(
        self, method: str, url: str, headers: Mapping[str, str], post_data: Any = None
    ) -> tuple[bytes, int, Mapping[str, str]]:
        request = httpx.Request(method, url, headers=headers, content=post_data)
        with revealing() as revealed:
            revealed.value(self._key)
            try:
                answer = await self._send(request, revealed)
            except (Refused, Retry) as why:
                if self._has_written:  # either would say that nothing has happened
                    raise InDoubt(f"The write was made, but then: {why}") from None
                raise
        return answer.text.encode(), answer.status, answer.headers

    async def _send(self, request: httpx.Request, revealed: Revealed) -> Answer:
        if request.method == "GET":
            (answer := await exchange(request, revealed)).require_body()
            return answer
        if self._op is None or self._has_written:
            raise Refused("A tool makes one write to Stripe, through `client(op)`.")
        answer = await write(self._op, request, revealed)
        self._has_written = True
        return answer
