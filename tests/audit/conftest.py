import asyncio

import pytest

from tests.audit.logs import busy_log


@pytest.fixture(scope="session")
def log():
    return asyncio.run(busy_log())
