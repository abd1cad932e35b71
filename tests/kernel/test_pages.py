import re
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

import remit.testing
from remit.kernel.tools import Options
from remit.policy.contracts.manifest import Manifest
from tests.cluster import ROOT, eventually


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def example(name, language):
    return re.findall(rf"```{language}\n(.*?)```", page(name), re.DOTALL)[0]


async def test_the_tools_page_and_the_policy_page_make_a_working_app(tmp_path):
    (tmp_path / "shop.cedar").write_text(example("policy.md", "cedar"))
    payments = SimpleNamespace(refund=AsyncMock(return_value="r1"), charge=AsyncMock())
    orders = SimpleNamespace(get=AsyncMock(return_value={"owner": "c1", "cents": 9_000}))
    module = {"__file__": str(tmp_path / "shop.py"), "payments": payments, "orders": orders}
    exec(example("tools.md", "python"), module)
    async with remit.testing.runtime(module["app"]) as it, it.client.task("t", agent="a") as run:
        done = await run.step("small").submit("refund", order_id="A1", cents=5_000)
        held = await run.step("large").submit("refund", order_id="A2", cents=5_001)
        assert (done.result, held.roles) == ("r1", ("supervisor",))
        for cents, rule in ((9_001, "more-than-was-paid"), (1, "once-per-order_id")):
            with pytest.raises(remit.Denied, match=rule):
                await run.step(rule).call("refund", order_id="A1", cents=cents)
        await it.client.human().undo("t", done.key)
        await eventually(lambda: payments.charge.await_count)


async def test_the_money_example_counts_each_vendors_dollars_exactly(tmp_path):
    (tmp_path / "p.cedar").write_text('@id("all") @unattended permit(principal, action, resource);')
    app, payments = remit.App("p", policy=tmp_path / "p.cedar"), SimpleNamespace(send=AsyncMock())
    source = re.search(r"## Money.*?```python\n(.*?)```", page("tools.md"), re.DOTALL)[1]
    exec(source, {"remit": remit, "app": app, "payments": payments})
    async with remit.testing.runtime(app) as it, it.client.task("t", agent="a") as run:
        for invoice, amount in enumerate(["24999.99", "0.02", "0.005", "0.01"]):
            bill = {"vendor": "acme", "invoice": str(invoice), "amount": amount}
            await run.step(amount).submit("pay", **bill)
    assert [str(it.args[1]) for it in payments.send.await_args_list] == ["24999.99", "0.01"]


def test_every_option_and_every_field_of_the_context_is_documented():
    action = Manifest().cedar_schema()[""]["actions"]["reads"]
    context = action["appliesTo"]["context"]["attributes"]
    assert [name for name in context if f"`{name}`" not in page("policy.md")] == []
    assert [name for name in Options.__annotations__ if f"`{name}`" not in page("tools.md")] == []
