from contextlib import AsyncExitStack

import pytest_asyncio

from tests.web.pages.plant import running_plant
from tests.web.support import Office


@pytest_asyncio.fixture(scope="package", loop_scope="session")
async def plant(kafka, tmp_path_factory):
    async with running_plant(kafka, tmp_path_factory.mktemp("plant")) as it:
        yield it


@pytest_asyncio.fixture(loop_scope="session")
async def desk(building, plant):
    *_, browser = building
    await plant.start_projector()
    async with AsyncExitStack() as stack:
        desk = Office(plant, plant.bank, browser, stack)
        yield desk
    assert desk.complaints == []
