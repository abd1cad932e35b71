"""The examples on the pages about tasks run."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.environments.test_bubblewrap import program  # noqa: F401
from tests.tasks.support import ticket

POLICY = """
@id("small") @unattended permit (principal, action == Action::"refund", resource)
when { context.args.cents <= 50000 };
@id("large") permit (principal, action, resource) when { context.approvals.contains("supervisor") };
"""


@pytest.fixture
def examples_of(tmp_path):
    (tmp_path / "shop.cedar").write_text(POLICY)

    def examples_of(page):
        text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8")
        names = {"__file__": str(tmp_path / "example.py")}
        exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), names)
        return names

    return examples_of


async def test_tasks(examples_of, start):
    page = examples_of("tasks.md")
    runtime = await start(page["app"])
    await page["stopped_and_extended"](runtime.client)
    await page["every_monday"](runtime.client)
    await runtime.advance(7 * 86_400)
    assert list(page["refunds"].values()) == [12_000, 500]


async def test_hand_offs(examples_of, start):
    page = examples_of("hand-offs.md")
    async with ticket(await start(page["app"])) as run:
        assert await page["handle"](run) == "paid 500"


async def test_testing(examples_of):
    (example,) = (it for name, it in examples_of("testing.md").items() if name.startswith("test_"))
    await example()


@pytest.mark.skipif(sys.platform != "linux", reason="bubblewrap needs Linux")
async def test_workspaces(examples_of, start, app, program, monkeypatch):  # noqa: F811
    monkeypatch.setenv("PATH", str(Path(program).parent), prepend=os.pathsep)
    async with ticket(await start(app)) as run:
        assert await examples_of("workspaces.md")["count_orders"](run) == 2
