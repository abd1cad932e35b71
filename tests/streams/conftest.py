import pytest

import remit
from tests.cluster import apply, role_process
from tests.streams import till


@pytest.fixture
async def client(settings, tmp_path, monkeypatch):
    """Of a namespace where the till is applied, and no role runs yet."""
    monkeypatch.setenv("TILL", str(tmp_path))
    (tmp_path / "paid").touch()
    await apply(till.app, settings)
    async with remit.connect(settings) as it:
        await it.identity.key("system", "worker")
        yield it


@pytest.fixture
def processes(client, settings):
    """Call it with roles, and get a process for each. All are killed when the test ends."""
    made = []

    def make(*roles):
        for role in roles:
            made.append(role_process(till.NAME, settings, role, f"{role}-{len(made)}"))
        return made[-len(roles) :]

    yield make
    for child in made:
        child.kill()
