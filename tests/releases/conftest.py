from contextlib import AsyncExitStack
from datetime import UTC, datetime

import pytest

import remit.testing
from tests.releases.payables import Payables

NOON = datetime(2027, 1, 15, 12, tzinfo=UTC)


@pytest.fixture
def payables(tmp_path):
    return Payables(tmp_path)


@pytest.fixture
async def start():
    """Call it with an app, and get a runtime."""
    async with AsyncExitStack() as stack:
        yield lambda app: stack.enter_async_context(remit.testing.runtime(app, now=NOON))
