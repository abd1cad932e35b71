import pytest

import remit.testing
from tests.mcp.support import SMALL_PAYMENTS, TILL, Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture
async def runtime(project):
    await project.draft(SMALL_PAYMENTS, till=TILL)
    project.edit("till_look", safety="read")
    async with remit.testing.runtime(project.app()) as it:
        yield it
