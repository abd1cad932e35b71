"""HTTP receivers: one request for one attempt, and never a second behind Remit's back."""

import re
from collections.abc import Mapping
from contextlib import aclosing
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx

from remit.apps.operation import Operation, Retry
from remit.apps.signatures import jsonable
from remit.kernel.tools import Refused
from remit.outbox.connectors.answers import result_of
from remit.outbox.connectors.secrets import Revealed, Secret, require_secret, revealing
from remit.outbox.connectors.webhooks import signature_headers
from remit.schemas.errors import RemitError
from remit.streams.instrumentation import tracing

Fields = Mapping[str, str | int | bool]

CONNECT_TIMEOUT_S = 3
_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[ -~]*")
_tls = cache(httpx.create_ssl_context)


class Http:
    """A path is given as its segments, each of which is escaped, so no argument can leave it."""

    def __init__(
        self,
        url: str | Secret,
        *,
        bearer: Secret | None = None,
        signing: Secret | None = None,
        headers: Mapping[str, str | Secret] | None = None,
        trailing_slash: bool = False,
    ) -> None:
        require_secret("bearer", bearer)
        require_secret("signing", signing)
        if isinstance(url, str) and not _is_usable(url):
            raise RemitError("An Http URL begins http:// or https://, and holds no password.")
        self._url, self._bearer, self._signing = url, bearer, signing
        self._headers, self._trailing_slash = dict(headers or {}), trailing_slash

    async def send(
        self,
        op: Operation,
        method: str,
        *path: str | int,
        json: object = None,
        form: Fields | None = None,
        query: Fields | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """Write, and return the answer's body. The key is the same at every attempt."""
        own = {"Idempotency-Key": op.key, "Remit-Attempt": str(op.attempt)}
        with revealing() as revealed:
            request = self._request(
                revealed, method, path, query, {**(headers or {}), **own}, jsonable(json), form
            )
            if self._signing:
                signed = signature_headers(self._signing, revealed, op.key, request.content)
                request.headers.update(signed)
            return await _exchange(request, revealed)

    async def get(
        self,
        *path: str | int,
        query: Fields | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """Read. A 404 gives None, which is how a probe says that a write is absent."""
        with revealing() as revealed:
            request = self._request(revealed, "GET", path, query, headers or {})
            return await _exchange(request, revealed, may_be_absent=True)

    def _request(
        self,
        revealed: Revealed,
        method: str,
        path: tuple[str | int, ...],
        query: Fields | None,
        headers: Mapping[str, str],
        json: object = None,
        form: Fields | None = None,
    ) -> httpx.Request:
        fields = {name: revealed.value(value) for name, value in self._headers.items()}
        if self._bearer:
            fields["Authorization"] = f"Bearer {revealed.value(self._bearer)}"
        if parent := tracing.traceparent():
            fields.setdefault(tracing.HEADER, parent)
        fields = {"User-Agent": "remit", "Accept-Encoding": "identity", **headers, **fields}
        for name, value in fields.items():
            if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value)):
                raise Refused(f"The header {name!r} may hold only printable ASCII.")
        if json is not None and form is not None:
            raise Refused("A request has one body: give json or form.")
        fields = {name: value.strip() for name, value in fields.items()}
        try:
            url = self._address(revealed, path)
            url = url.copy_merge_params(query) if query else url
            return httpx.Request(method, url, headers=fields, json=json, data=form)
        except (httpx.InvalidURL, ValueError) as error:
            raise Refused(f"The request cannot be written: {error}") from None

    def _address(self, revealed: Revealed, path: tuple[str | int, ...]) -> httpx.URL:
        text = revealed.value(self._url)
        if isinstance(self._url, Secret) and not _is_usable(text):
            raise Retry(f"{self._url.variable} must be an http or https URL, with no password.")
        url = httpx.URL(text)
        if isinstance(self._url, Secret):  # such URLs keep their token in the path or the query
            for part in re.findall(r"[^/?&=]{12,}", url.raw_path.decode()):
                revealed.hide(part)
        if not path:
            return url
        if {"", ".", ".."} & set(map(str, path)):
            raise Refused("A segment of a path cannot be empty, '.' or '..'.")
        base, mark, own_query = url.raw_path.decode().partition("?")
        segments = [base.rstrip("/"), *(quote(str(each), safe="") for each in path)]
        whole = "/".join(segments) + "/" * self._trailing_slash + mark + own_query
        return url.copy_with(raw_path=whole.encode())


def _is_usable(text: str) -> bool:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        return False
    return url.scheme in ("http", "https") and bool(url.host) and not url.userinfo


async def _exchange(request: httpx.Request, revealed: Revealed, may_be_absent: bool = False) -> Any:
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
            if may_be_absent and response.status_code == 404:
                return None
            return await result_of(response, revealed)
