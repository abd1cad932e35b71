"""The past, as an app uses it: the page's example, and what releases do to it."""

import asyncio
import re
from decimal import Decimal
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

import remit
from remit.infra.doctor import examine
from tests.cli.terminal import Terminal
from tests.cluster import ROOT, environment, eventually, running
from tests.releases.payables import PERMIT, losses

HOUR = 3600
PAGE = (ROOT / "docs/past.md").read_text(encoding="utf-8")
SOURCE, POLICY, WAIT = re.findall(r"```\w*\n(.*?)```", PAGE, re.DOTALL)
UNDECLARED = re.sub(r"past=\[.*?\n    \]", "", SOURCE, flags=re.DOTALL)
APPROVED = """@id("approved") forbid (principal, action == Action::"pay", resource)
unless { context.approvals.contains("manager") };"""


@pytest.fixture
def bank(tmp_path):
    def app(source=SOURCE, policy=POLICY):
        path = tmp_path / str(len(list(tmp_path.iterdir())))
        path.mkdir()
        (path / "payables.cedar").write_text(policy)
        exec(source, module := {"__file__": str(path / "payables.py"), "bank": bank})
        return module["app"]

    bank = SimpleNamespace(change=AsyncMock(), transfer=AsyncMock(), app=app)
    return bank


async def call(runtime, tool, **args):
    async with runtime.client.task(f"{tool}-{runtime.now.timestamp()}", agent="clerk") as run:
        outcome = await run.step("it").submit(tool, **args)
    await runtime.advance(0.002)
    return outcome


async def pay(runtime, amount="1", vendor="acme"):
    return await call(runtime, "pay", vendor=vendor, amount=Decimal(amount))


async def change(runtime):
    assert isinstance(await call(runtime, "change_bank", vendor="acme", iban="X"), remit.Done)


async def test_a_change_stops_a_payment_that_waits_for_approval(start, bank):
    runtime = await start(bank.app(policy=POLICY + APPROVED))
    pending = await pay(runtime)
    await change(runtime)
    [item] = runtime.inbox()
    await runtime.client.human("mia").approve(item.session, pending.key, pending.binding)
    await runtime.advance(49 * HOUR)
    assert runtime.events(item.session, "Denied")[0].rule == "new-bank-details"
    assert (bank.transfer.await_count, runtime.inbox()) == (0, [])


async def test_a_payment_can_wait_out_a_change_and_a_second_one(start, bank):
    runtime = await start(bank.app(policy=PERMIT + WAIT))
    await change(runtime)
    await pay(runtime)
    await runtime.advance(47 * HOUR)
    await change(runtime)
    await runtime.advance(47.9 * HOUR)
    assert bank.transfer.await_count == 0
    await runtime.advance(0.2 * HOUR)
    assert bank.transfer.await_count == 1


async def test_decimals_add_up_exactly(start, bank):
    runtime = await start(bank.app())
    for amount in ("4999.70", "0.1", "0.2", "0.00001"):
        outcome = await pay(runtime, amount)
    assert (bank.transfer.await_count, outcome.rule) == (3, "weekly")


async def test_what_came_before_is_unknown_until_it_is_backfilled(start, bank):
    runtime = await start(bank.app(UNDECLARED, PERMIT))
    await pay(runtime, "4000", "old")
    await runtime.advance(8 * 24 * HOUR)
    await pay(runtime, "4000", "other")
    await change(runtime)
    await runtime.advance(47 * HOUR)
    await runtime.restart(bank.app())
    assert (await pay(runtime)).rule == "past-unknown"

    assert await runtime.client.human("admin").backfill() == {"bank_change": 1, "paid": 1}
    assert await runtime.client.human("admin").backfill() == {}
    assert (await pay(runtime)).rule == "new-bank-details"
    assert (await pay(runtime, "1001", "other")).rule == "weekly"
    await runtime.advance(HOUR)
    for vendor in ("acme", "old"):
        assert isinstance(await pay(runtime, "1001", vendor), remit.Done)


async def test_a_past_is_known_once_it_has_been_kept_for_its_window(start, bank):
    runtime = await start(bank.app(UNDECLARED, PERMIT))
    await runtime.restart(bank.app())
    await runtime.advance(7 * 24 * HOUR)
    assert (await pay(runtime)).rule == "past-unknown"
    await runtime.advance(60)
    assert isinstance(await pay(runtime), remit.Done)


async def test_a_release_that_would_forget_a_change_is_refused(start, bank):
    runtime = await start(bank.app())
    await change(runtime)
    lost = {"past:bank_change": {"calls that policy can see": 1}}
    assert await losses(runtime, bank.app(UNDECLARED, PERMIT)) == lost
    app = bank.app(SOURCE.replace("vendor", "payee"))
    assert await losses(runtime, app) == lost

    app.renamed("field", "vendor", to="payee")
    await runtime.restart(app)
    await runtime.restart(
        bank.app(*(it.replace("bank_change", "moved") for it in (SOURCE, POLICY)))
    )
    assert (await pay(runtime)).rule == "new-bank-details"


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ('of="change_bank"', 'of="change_bnak"', "no tool change_bnak"),
        ('of="change_bank"', "of=change_bank", "a name in quotes"),
        ('by="vendor"', 'by="vendr"', "has no field vendr"),
        ("change_bank(vendor: str", "change_bank(vendor: int", "different types"),
        ('sum="amount"', 'sum="vendor"', "an int or a Decimal"),
        ("within=48 * HOUR", 'within="48h"', "in seconds"),
        ("@app.external\n", "@app.read\n", "writes that a worker makes"),
    ],
)
def test_a_past_that_would_look_empty_is_refused(bank, right, wrong, complaint):
    with pytest.raises(remit.RemitError, match=complaint):
        bank.app(SOURCE.replace(right, wrong, 1)).manifest()


async def test_a_payment_counts_while_it_is_accepted_and_not_after_it_bounces(start, bank):
    runtime = await start(bank.app(SOURCE.replace("past=[", "confirm_within=HOUR, past=[")))
    async with runtime.client.task("first", agent="clerk") as run:
        first = await run.step("it").submit("pay", vendor="acme", amount=5000)
    assert (await pay(runtime)).rule == "weekly"
    lead = runtime.client.human("lead")
    await lead.confirm("first", first.key)
    assert (await pay(runtime)).rule == "weekly"
    await lead.bounce("first", first.key, reason="no such account", after_success=True)
    assert isinstance(await pay(runtime, "5000"), remit.Accepted)


async def test_currencies_are_never_added_together(start, bank):
    def in_currency(what, more=""):
        money = f"amount: Annotated[Decimal, remit.Currency({what})]{more}"
        return bank.app("from typing import Annotated\n" + SOURCE.replace("amount: Decimal", money))

    with pytest.raises(remit.RemitError, match="Add code to its by"):
        in_currency('field="code"', ", code: str").manifest()
    runtime = await start(in_currency('"USD"'))
    await pay(runtime)
    assert "past:paid" in await losses(runtime, in_currency('"EUR"'))


async def test_a_dry_run_does_not_take_the_past_for_empty(start, bank):
    runtime = await start(bank.app())
    async with runtime.client.task("plan", agent="clerk") as run:
        [forecast] = await run.dry_run(remit.Call("pay", {"vendor": "acme", "amount": 1}))
    assert forecast.verdict == "unknown"


async def test_on_kafka_a_backfill_ends_the_unknown_and_a_missing_worker_shows(settings, bank):
    async def submit(session, tool, **args):
        async with client.task(session, agent="clerk") as run:
            return await run.step("it").submit(tool, **args)

    async def says_so():
        return any("Given up on" in finding.found for finding in await examine(settings))

    roles = ("decider", "outbox", "projector")
    async with running(bank.app(UNDECLARED, PERMIT), settings, roles) as client:
        assert isinstance(await submit("a", "change_bank", vendor="acme", iban="X"), remit.Done)
        await client.human("admin").apply(bank.app())
        terminal = Terminal(environment(settings))
        said = await asyncio.to_thread(terminal.text, "backfill", "--as", "admin")
        assert "The past bank_change is now known. Earlier calls: 1." in said
        assert (await submit("b", "pay", vendor="acme", amount=1)).rule == "new-bank-details"
        race = (submit(f"c{n}", "pay", vendor="other", amount=2000) for n in range(6))
        await asyncio.gather(*race)
        await eventually(lambda: bank.transfer.await_count == 2)

        await client.human("admin").apply(bank.app(SOURCE.replace("iban: str", "iban: int")))
        unserved = asyncio.create_task(submit("d", "change_bank", vendor="acme", iban=1))
        await eventually(says_so)
        unserved.cancel()
        assert (bank.transfer.await_count, bank.change.await_count) == (2, 1)
