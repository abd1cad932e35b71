import re
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

import remit
from tests.cluster import ROOT
from tests.releases.payables import PERMIT, submit


async def test_the_example_on_the_page_is_refused_and_then_carried(start, tmp_path):
    page = (ROOT / "docs/releases.md").read_text(encoding="utf-8")
    first, shown, second, _ = re.findall(r"```\w*\n(.*?)```", page, re.DOTALL)
    (tmp_path / "payables.cedar").write_text(PERMIT)
    bank = SimpleNamespace(transfer=AsyncMock(return_value="sent"))

    def app(source):
        exec(source, module := {"__file__": str(tmp_path / "payables.py"), "bank": bank})
        return module["app"]

    runtime = await start(app(first))
    await submit(runtime, invoice_id="INV-1", cents=5)
    with pytest.raises(remit.RemitError) as refused:
        await runtime.restart(app(re.sub(r"app.renamed.*", "", second)))
    assert all(line.strip(" !") in str(refused.value) for line in shown.splitlines()[1:])

    await runtime.restart(app(second))
    assert isinstance(await submit(runtime, invoice="INV-1", cents=5), remit.Denied)
    assert bank.transfer.await_count == 1


def test_the_retired_version_on_the_page_is_the_one_that_was_in_force(tmp_path):
    page = (ROOT / "docs/releases.md").read_text(encoding="utf-8")
    *_, before, both = re.findall(r"```\w*\n(.*?)```", page, re.DOTALL)
    (tmp_path / "payables.cedar").write_text(PERMIT)
    exec(before, module := {"__file__": str(tmp_path / "payables.py")})
    [was] = module["app"].manifest().tools
    exec(both, module := {"app": remit.App("payables", policy=tmp_path / "payables.cedar")})
    assert module["app"].manifest().retired == (was.version,)
