from tests.agents.conftest import app, bank, start  # noqa: F401
