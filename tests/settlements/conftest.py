import pytest
from aiohttp.test_utils import RawTestServer

from tests.settlements.bank import Bank, page_names


@pytest.fixture
async def bank(monkeypatch):
    bank = Bank()
    async with RawTestServer(bank.handle) as server:
        monkeypatch.setenv("BANK_URL", str(server.make_url("")))
        monkeypatch.setenv("BANK_WEBHOOK_SECRET", bank.secret)
        yield bank


@pytest.fixture
def page(bank, tmp_path):
    return page_names(tmp_path)
