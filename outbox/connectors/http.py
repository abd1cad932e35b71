"""HTTP receivers: writing a request in which every argument stays text."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

import httpx

from remit.apps.operation import Operation, Retry
from remit.apps.signatures import jsonable
from remit.kernel.tools import Refused
from remit.outbox.connectors.exchange import exchange, write
from remit.outbox.connectors.fields import Fields, as_text, flattened
from remit.outbox.connectors.secrets import Revealed, Secret, require_secret, revealing
from remit.outbox.connectors.webhooks import signature_headers
from remit.schemas.errors import RemitError
from remit.streams.instrumentation import tracing

_HEADER_NAME = re.compile(r"[A-Za-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[ -~]*")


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
        """Write, and return the answer's body."""
        with revealing() as revealed:
            request = self._request(revealed, method, path, query, headers or {}, json, form)
            request.headers["Remit-Attempt"] = str(op.attempt)
            if self._signing:
                signed = signature_headers(self._signing, revealed, op.key, request.content)
                request.headers.update(signed)
            return (await write(op, request, revealed)).body

    async def get(
        self,
        *path: str | int,
        query: Fields | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> Any:
        """Read. A 404 gives None, which is how a probe says that a write is absent."""
        with revealing() as revealed:
            request = self._request(revealed, "GET", path, query, headers or {})
            if (answer := await exchange(request, revealed)).status == 404:
                return None
            answer.require_body()
            return answer.body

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
            if not (_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(str(value))):
                raise Refused(f"The header {name!r} may hold only printable ASCII.")
        if json is not None and form is not None:
            raise Refused("A request has one body: give json or form.")
        fields = {name.lower(): value for name, value in fields.items()}  # the last of a name wins
        try:
            fields = {name: as_text(value).strip() for name, value in fields.items()}
            url = self._address(revealed, [as_text(each) for each in path])
            url = url.copy_merge_params(flattened(query)) if query else url
            data = flattened(form) if form else None
            return httpx.Request(method, url, headers=fields, json=jsonable(json), data=data)
        except (httpx.InvalidURL, ValueError, TypeError) as error:
            raise Refused(f"The request cannot be written: {error}") from None

    def _address(self, revealed: Revealed, path: list[str]) -> httpx.URL:
        text = revealed.value(self._url)
        if isinstance(self._url, Secret) and not _is_usable(text):
            raise Retry(f"{self._url.variable} must be an http or https URL, with no password.")
        url = httpx.URL(text)
        if isinstance(self._url, Secret):  # such URLs keep their token in the path or the query
            for part in re.findall(r"[^/?&=]{12,}", url.raw_path.decode()):
                revealed.hide(part)
        if not path:
            return url
        if {"", ".", ".."} & set(path):
            raise Refused("A segment of a path cannot be empty, '.' or '..'.")
        base, mark, own_query = url.raw_path.decode().partition("?")
        segments = [base.rstrip("/"), *(quote(each, safe="") for each in path)]
        whole = "/".join(segments) + "/" * self._trailing_slash + mark + own_query
        return url.copy_with(raw_path=whole.encode())


def _is_usable(text: str) -> bool:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        return False
    return url.scheme in ("http", "https") and bool(url.host) and not url.userinfo
