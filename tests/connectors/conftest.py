import pytest

from tests.connectors.endpoint import endpoint_server
from tests.connectors.postgres_server import postgres_server


@pytest.fixture
async def endpoint(monkeypatch):
    async with endpoint_server() as it:
        monkeypatch.setenv("WEBHOOK_SECRET", it.secret)
        yield it


@pytest.fixture(scope="session")
def database_url():
    with postgres_server() as url:
        yield url
