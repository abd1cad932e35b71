import pytest

import remit.testing
from remit.schemas.codec import decode
from remit.schemas.envelopes import Decision
from tests.bank import Bank, bank_app


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def app(bank):
    return bank_app(bank)


@pytest.fixture
async def runtime(app):
    async with remit.testing.runtime(app) as runtime:
        yield runtime


@pytest.fixture
def client(runtime):
    return runtime.client


@pytest.fixture
async def run(client):
    async with client.task("ticket", agent="support") as run:
        yield run


@pytest.fixture
def history(client):
    """Call it for the decisions of the session `ticket` so far."""

    def history():
        records = (record for events in client.link.bus.events for record in events)
        return [decode(record.value, Decision) for record in records if record.key == b"ticket"]

    return history
