import pytest

from tests.agents.desk import desk_app
from tests.tasks.conftest import bank, start  # noqa: F401


@pytest.fixture
def app(bank):  # noqa: F811
    return desk_app(bank)
