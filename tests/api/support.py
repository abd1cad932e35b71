"""The HTTP service on a loopback port, in front of the runtime in memory."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import httpx

import remit.testing
from remit.console.service import http_service, listening


class Api:
    def __init__(self, client, address, stack):
        self.client, self.address, self._stack = client, address, stack

    async def bearing(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        http = httpx.AsyncClient(
            base_url=self.address, headers=headers, timeout=60, trust_env=False, verify=False
        )
        return await self._stack.enter_async_context(http)

    async def as_(self, actor, **terms):
        return await self.bearing((await self.client.governor.issue(actor, **terms)).token)


@asynccontextmanager
async def served(app, **settings):
    async with remit.testing.runtime(app) as runtime:
        client = runtime.client
        client.settings = client.settings.model_copy(update=settings)
        async with (
            http_service(app, client, asyncio.Event()) as service,
            listening(service, "127.0.0.1", 0) as address,
            AsyncExitStack() as stack,
        ):
            api = Api(client, address, stack)
            api.runtime, api.service = runtime, service
            yield api


def refusal(response):
    return response.status_code, response.json()["code"]
