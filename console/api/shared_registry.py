"""One registry address for a consumer of both Remit's topics and a team's own.

The two registries give the same ids to different schemas. But a deserializer names the subject
whenever it asks, and keeps its answers by subject. So Remit answers for its own subjects, and
passes every other question on, with the caller's credentials: it has none of its own there.
"""

import re
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx
from fastapi import APIRouter, Request, Response
from starlette.types import Receive, Scope, Send

from remit.console.api import registry
from remit.console.api.routing import Backend, Shared
from remit.streams import tls

_ASK_S = 10
_MOST_BYTES = 8 << 20
_PASSED_ON = ("authorization", "content-type", "target-sr-cluster", "confluent-identity-pool-id")
_READS = re.compile(r"(schemas|subjects|config|mode|contexts|associations)(/.*)?", re.DOTALL)
_LOOKS_UP = re.compile(r"subjects/[^/]+")
_trust = cache(tls.trusting)

router = APIRouter(prefix="/registry/shared", include_in_schema=False)


class _FromOwnRegistry(Response):
    def __init__(self, path: str) -> None:
        super().__init__()
        self._path = f"{registry.router.prefix}/{path}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await scope["app"].router(scope | {"path": self._path, "path_params": {}}, receive, send)  # type: ignore[operator]


@router.api_route("/{path:path}", methods=["GET", "POST"])
async def either_registry(backend: Shared, request: Request, path: str) -> Any:
    if not backend.client.settings.registry_url:
        return registry.failure(50003, "Set REMIT_REGISTRY_URL to your own registry's address.")
    parts = path.split("/")
    allowed = _READS if request.method == "GET" else _LOOKS_UP
    if not allowed.fullmatch(path) or {".", ".."} & set(parts):
        return registry.failure(40501, "This address only reads. Register with your own registry.")
    subject = (
        parts[1] if parts[0] == "subjects" and parts[1:] else request.query_params.get("subject")
    )
    if subject in registry.known_subjects(backend):
        return _FromOwnRegistry(path)
    return await _passed_on(backend, request, path)


async def _passed_on(backend: Backend, request: Request, path: str) -> Response:
    url = f"{str(backend.client.settings.registry_url).rstrip('/')}/{quote(path)}"
    asking: dict[str, Any] = {
        "params": request.query_params.multi_items(),
        "headers": [each for each in request.headers.raw if each[0].decode() in _PASSED_ON],
        "content": await request.body(),
    }
    body = bytearray()
    try:
        async with (
            httpx.AsyncClient(verify=_trust(), timeout=_ASK_S) as client,
            client.stream(request.method, url, **asking) as answer,
        ):
            async for chunk in answer.aiter_bytes():
                body += chunk
                if len(body) > _MOST_BYTES:
                    return registry.failure(50003, f"The answer is over {_MOST_BYTES:,} bytes.")
    except httpx.HTTPError as error:
        why = tls.distrust(error) or type(error).__name__
        return registry.failure(50003, f"The registry at REMIT_REGISTRY_URL gave no answer: {why}.")
    # Whatever it was, it is never served as a page of the console's origin.
    return Response(
        bytes(body), answer.status_code, media_type=registry.RegistryResponse.media_type
    )
