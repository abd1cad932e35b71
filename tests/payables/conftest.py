from contextlib import AsyncExitStack

import pytest
from aiohttp.test_utils import TestServer

import remit.testing
from examples.payables.app import app
from tests.payables.office import SECRET, Office, Watched, at


@pytest.fixture
async def open_office(monkeypatch):
    async def start(now="08 10:00", app=app):
        provider = Watched()
        server = await stack.enter_async_context(TestServer(provider.web))
        monkeypatch.setenv("PROVIDER_URL", str(server.make_url("")))
        monkeypatch.setenv("PROVIDER_SECRET", SECRET)
        runtime = await stack.enter_async_context(remit.testing.runtime(app, now=at(now)))
        return Office(runtime, provider)

    async with AsyncExitStack() as stack:
        yield start


@pytest.fixture
async def office(open_office):
    """At ten on a Monday morning."""
    return await open_office()
