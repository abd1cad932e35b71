import re

import pytest

import remit
from tests.cluster import ROOT, eventually

PAGE = (ROOT / "docs" / "sagas.md").read_text(encoding="utf-8")


@pytest.fixture
def page(tmp_path):
    (tmp_path / "depot.cedar").write_text(re.findall(r"```cedar\n(.*?)```", PAGE, re.DOTALL)[0])
    names = {"__file__": str(tmp_path / "example.py")}
    exec(re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)[0], names)
    return names


async def test_when_the_shipment_fails_the_stock_is_released_with_no_human(start, page):
    client, reserved = await start(page["app"]), page["reserved"]
    async with client.task("ticket", agent="support", subject="mia") as run:
        await run.step("reserve").call("reserve", item="kettle")
    assert list(reserved.values()) == ["kettle"]
    for _ in range(2):
        async with client.task("ticket", agent="support", subject="mia") as run:
            await page["replace"](run)
            await eventually(lambda: not reserved)
            with pytest.raises(remit.Stopped, match="ticket has failed") as stopped:
                await run.step("more").call("reserve", item="toaster")
    assert (stopped.value.cause, reserved) == ("failed", {})
