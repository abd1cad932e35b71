import pytest

from remit.projections.queries import Views
from tests.projections.support import flush


@pytest.fixture
async def views(settings):
    async with Views(settings) as views:
        yield views
    flush(settings)
