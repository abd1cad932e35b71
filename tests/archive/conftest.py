import asyncio

import pytest

import remit
from remit.insight.archiver import copying
from tests.archive.support import changed, refund
from tests.bank import Bank, bank_app
from tests.cluster import running


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(copying, "SEGMENT_BYTES", 5000)


@pytest.fixture
def bank():
    return Bank()


@pytest.fixture
def app(bank):
    return bank_app(bank)


@pytest.fixture
async def held(app, settings):
    """Twelve paid tickets, half of them by the commands topic, and a refund that is held."""
    async with (
        running(app, settings) as client,
        remit.connect(changed(settings, direct=False)) as by_topic,
    ):
        held = await refund(client, "large", 6000)
        for sender, numbers in ((client, range(1, 7)), (by_topic, range(7, 13))):
            await asyncio.gather(*(refund(sender, f"ticket-{n}", n) for n in numbers))
    return held
