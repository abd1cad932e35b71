"""The HTTP service on a loopback port, in front of the runtime in memory."""

import asyncio
import json
import socket
from contextlib import AsyncExitStack, asynccontextmanager

import httpx

import remit.testing
from remit.console.service import http_service, listening
from tests.cluster import running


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


@asynccontextmanager
async def served_on_kafka(app, settings):
    """Every role, as `remit serve` runs them."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        settings = settings.model_copy(update={"http_port": probe.getsockname()[1]})
    roles = ("decider", "outbox", "projector", "http")
    async with running(app, settings, roles) as client, AsyncExitStack() as stack:
        yield Api(client, f"http://127.0.0.1:{settings.http_port}", stack)


async def begin(http, task="ticket", **fields):
    """Start a run, and return its path."""
    started = await http.post("/v1/runs", json={"task": task, **fields})
    assert started.status_code == 201, started.text
    return f"/v1/runs/{started.json()['run']}"


async def refund(http, run, cents, order="A1", step="refund"):
    call = {"tool": "refund", "args": {"order_id": order, "cents": cents}}
    return await http.put(f"{run}/steps/{step}", json=call)


async def frames(response):
    """Each server-sent event that has data, as a dict of its fields."""
    frame = {}
    async for line in response.aiter_lines():
        if line:
            name, _, value = line.partition(": ")
            frame[name] = json.loads(value) if name == "data" else value
        else:
            if "data" in frame:
                yield frame
            frame = {}
