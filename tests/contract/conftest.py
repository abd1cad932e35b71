"""One suite of promises, run both in memory and on Kafka."""

from contextlib import AsyncExitStack

import pytest

import remit.testing
from tests.cluster import running


@pytest.fixture(params=["memory", "kafka"])
def on_kafka(request):
    return request.getfixturevalue("settings") if request.param == "kafka" else None


@pytest.fixture
async def start(on_kafka):
    """Call it with an app, and get a client."""
    async with AsyncExitStack() as stack:

        async def start(app):
            if on_kafka:
                return await stack.enter_async_context(running(app, on_kafka))
            return (await stack.enter_async_context(remit.testing.runtime(app))).client

        yield start
