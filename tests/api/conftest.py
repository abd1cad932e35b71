import pytest

from tests.api.support import served
from tests.bank import Bank, bank_app


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
async def api(bank):
    async with served(bank_app(bank)) as api:
        yield api
