"""A changed app meets the log of a real cluster, through the command line."""

import asyncio

import remit
from tests.cli.terminal import Terminal
from tests.cluster import environment, running, settings  # noqa: F401
from tests.releases.payables import PERMIT, Payables

RELEASE = """
import remit

app = remit.App("payables", policy="payables.cedar")

@app.external(once_per="invoice_id")
async def pay_v2(invoice_id: str) -> str: ...
"""
ONCE = "limit:pay-once-per-invoice_id"


async def test_plan_counts_a_loss_and_apply_refuses_it_until_it_is_carried(settings, tmp_path):  # noqa: F811
    payables, cli = Payables(tmp_path), Terminal(environment(settings), cwd=tmp_path)
    (tmp_path / "payables.cedar").write_text(PERMIT)
    (tmp_path / "forgetful.py").write_text(RELEASE)
    (tmp_path / "carried.py").write_text(RELEASE + 'app.renamed("tool", "pay", to="pay_v2")')

    async def pay(client, tool, invoice):
        async with client.task(f"{tool}-{invoice}", agent="clerk") as run:
            return await run.step("pay").submit(tool, invoice_id=invoice)

    async with running(payables.app(once_per="invoice_id"), settings) as client:
        await pay(client, "pay", "INV-1")
        planned = await asyncio.to_thread(cli.json, "plan", "forgetful")
        assert [(it["name"], it["counts"]) for it in planned["losses"]] == [
            (ONCE, {"calls counted": 1})
        ]
        assert f"--accept-loss {ONCE}" in await asyncio.to_thread(cli.error, "apply", "forgetful")

        assert "tool pay -> pay_v2" in await asyncio.to_thread(cli.text, "apply", "carried")
        assert isinstance(await pay(client, "pay_v2", "INV-1"), remit.Denied)

        (tmp_path / "unlimited.py").write_text(RELEASE.replace('once_per="invoice_id"', ""))
        applied = await asyncio.to_thread(
            cli.text, "apply", "unlimited", "--accept-loss", "limit:*"
        )
        assert "calls counted: 1" in applied and "Applied payables" in applied
    assert payables.paid == ["INV-1"]
