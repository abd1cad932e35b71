import pytest

from remit.projections.queries.views import Views
from tests.projections.support import Log, flush


@pytest.fixture
async def views(settings):
    async with Views(settings) as views:
        yield views
    flush(settings)


@pytest.fixture
def log(settings):
    return Log(settings)
