from contextlib import AsyncExitStack

import pytest_asyncio

from tests.web.pages.plant import running_plant
from tests.web.support import Office

HURRY = "{ const wait = setTimeout; setTimeout = (it, ms) => wait(it, ms === 2000 ? 400 : ms); }"


class Desk(Office):
    """Its pages look for news five times as often, so that no test waits long for them."""

    async def stranger(self, *args, **kwargs):
        page = await super().stranger(*args, **kwargs)
        await page.add_init_script(HURRY)
        return page


@pytest_asyncio.fixture(scope="package", loop_scope="session")
async def plant(kafka, tmp_path_factory):
    async with running_plant(kafka, tmp_path_factory.mktemp("plant")) as it:
        yield it


@pytest_asyncio.fixture(loop_scope="session")
async def desk(building, plant):
    *_, browser = building
    await plant.start_projector()
    async with AsyncExitStack() as stack:
        desk = Desk(plant, plant.bank, browser, stack)
        yield desk
    assert desk.complaints == []
