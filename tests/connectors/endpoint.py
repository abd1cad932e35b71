"""A real HTTP server that keeps what it is sent, and answers as it is told."""

import base64
import secrets
from collections import deque
from contextlib import asynccontextmanager
from types import SimpleNamespace

from aiohttp import web
from aiohttp.test_utils import RawTestServer
from standardwebhooks import Webhook


class Endpoint:
    def __init__(self):
        self.secret = "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
        self.url, self.requests = "", []
        self.answers = deque()  # responses, or functions of the request

    async def handle(self, request):
        body, headers = await request.read(), request.headers
        self.requests.append(
            SimpleNamespace(
                method=request.method, path=request.raw_path, headers=headers, body=body
            )
        )
        answer = self.answers.popleft() if self.answers else web.json_response({"ok": True})
        return answer if isinstance(answer, web.StreamResponse) else await answer(request)

    def verified(self, secret=None):
        """Each body, as the Standard Webhooks library accepts it."""
        webhook = Webhook(secret or self.secret)
        return [webhook.verify(each.body, dict(each.headers)) for each in self.requests]


async def hang_up(request):
    request.transport.abort()
    return web.Response()


@asynccontextmanager
async def endpoint_server():
    endpoint = Endpoint()
    async with RawTestServer(endpoint.handle) as server:
        endpoint.url = str(server.make_url(""))
        yield endpoint
