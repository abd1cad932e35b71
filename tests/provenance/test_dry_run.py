import pytest

import remit
from remit import Call
from tests.bank import bank_app


@pytest.fixture
def app(bank):
    return bank_app(bank, limits=[remit.Limit("daily", 100_000, sum="cents", per="day")])


def refund(bank, order_id, cents):
    return Call("refund", {"order_id": order_id, "cents": cents}, facts=bank.orders[order_id])


async def test_a_forecast_is_what_the_call_then_meets(run, bank):
    await run.step("who").call("identify", customer="c1")
    calls = [refund(bank, "A1", 4_000), refund(bank, "B1", 100), refund(bank, "A2", 90_000)]
    small, theirs, large = await run.dry_run(*calls)
    done, denied, held = [
        await run.step(f"{n}").submit("refund", **c.args) for n, c in enumerate(calls)
    ]
    assert (small.verdict, small.rule, small.cost) == ("go", "small-refund", 4_000)
    assert isinstance(done, remit.Done)
    assert (theirs.verdict, theirs.rule, theirs.reason) == ("deny", denied.rule, denied.reason)
    assert (large.verdict, large.rule, large.approvals) == ("hold", held.rule, (held.roles,))
    assert [(share.limit, share.amount, share.used) for share in large.limits] == [
        ("daily", 90_000, 4_000)
    ]


async def test_a_dry_run_sends_nothing_reserves_nothing_and_spends_nothing(client, run, bank):
    log, orders = client.link.bus, []
    log.workers.append(orders.append)

    def rows():
        kept = (item for store in log.stores.values() for item in store.rows.items())
        return {at: row for at, row in kept if row.kind not in ("Chain", "Seen", "TrailLength")}

    before = rows()
    await run.dry_run(refund(bank, "A1", 4_000), refund(bank, "A2", 90_000))
    assert (rows(), orders, bank.paid) == (before, [], [])


async def test_without_facts_the_verdict_is_unknown(run):
    first, second = await run.dry_run(
        Call("refund", {"order_id": "A1", "cents": 1}), Call("get_order", {"order_id": "A1"})
    )
    assert (first.verdict, second.verdict) == ("unknown", "go")
    assert first.reason.endswith("Supply: cents, owner.")
    assert "unknown" in second.assumed[0]


async def test_a_plan_carries_its_notes_forward_and_says_what_it_supposed(run, bank):
    identify = Call("identify", {"customer": "c1"}, notes={"customer": "c1"})
    [alone] = await run.dry_run(refund(bank, "B1", 100))
    _, after = await run.dry_run(identify, refund(bank, "B1", 100))
    assert (alone.verdict, after.verdict, after.rule) == ("go", "deny", "own-orders-only")
    assert alone.assumed == ("The facts are as supplied; none were fetched.",)
    assert "only the notes supplied" in after.assumed[0]


async def test_a_limit_counts_other_sessions_and_the_plans_earlier_calls(client, run, bank):
    async with client.task("other", agent="support") as other:
        await other.step("pay").call("refund", order_id="A1", cents=5_000)
    plan = [refund(bank, "A2", cents) for cents in (90_000, 5_001, 5_000)]
    assert [(it.verdict, it.rule) for it in await run.dry_run(*plan)] == [
        ("hold", "large-refund"),
        ("deny", "limit:daily"),
        ("go", "small-refund"),
    ]


async def test_refusals_and_halts_are_forecast_too(client, run, bank):
    await client.human("lead").halt(tool="refund")
    plan = [Call("wire"), Call("refund", {"order_id": 7}), refund(bank, "A1", 1)]
    assert [(it.verdict, it.rule, it.halted) for it in await run.dry_run(*plan)] == [
        ("refused", "unknown_tool", False),
        ("refused", "invalid_arguments", False),
        ("go", "small-refund", True),
    ]


@pytest.mark.parametrize("budget", [remit.Budget(steps=1), remit.Budget(money=4_000)])
async def test_a_plan_meets_its_budget_and_does_not_stop_the_task(client, bank, budget):
    async with client.task("capped", agent="support", budget=budget) as run:
        fits, over = await run.dry_run(refund(bank, "A1", 4_000), refund(bank, "A1", 1))
        await run.step("pay").call("refund", order_id="A1", cents=4_000)
    assert (fits.verdict, over.verdict, over.rule) == ("go", "refused", "task_stopped")


async def test_a_plan_has_a_greatest_length(run):
    look = Call("get_order", {"order_id": "A1"})
    assert len(await run.dry_run(*[look] * 50)) == 50
    with pytest.raises(remit.RefusalError, match="over 50 calls"):
        await run.dry_run(*[look] * 51)
