from contextlib import AsyncExitStack

import pytest

import remit.testing
from tests.bank import Bank, bank_app


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def app(bank):
    return bank_app(bank)


@pytest.fixture
async def start():
    """Call it with an app, and get a runtime."""
    async with AsyncExitStack() as stack:
        yield lambda app, **how: stack.enter_async_context(remit.testing.runtime(app, **how))
