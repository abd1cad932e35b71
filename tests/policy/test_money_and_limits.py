"""Money, and limits that follow a time zone or a rolling window, in a whole app."""

import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Annotated

import pytest

import remit
import remit.testing
from remit import Currency, Limit
from tests.cluster import ROOT

ALLOW = '@id("all") @unattended permit (principal, action, resource);'
NEW_YORK = "America/New_York"
Dollars = Annotated[Decimal, Currency("USD")]
AnyMoney = Annotated[Decimal, Currency(field="currency")]


@pytest.fixture
def payables(tmp_path):
    def make(money=Dollars, policy=ALLOW, zone="UTC", **options):
        (tmp_path / "policy.cedar").write_text(policy)
        app = remit.App("payables", policy=tmp_path / "policy.cedar", time_zone=zone)
        app.paid = []

        @app.external(**options)
        async def pay(
            amount: money,
            vendor: str = "acme",
            invoice: str = "1",
            currency: str = "USD",
            due: date = date(2027, 1, 1),
        ) -> None:
            app.paid.append(str(amount))

        return app

    return make


def at(app, time="2027-01-20T12:00Z"):
    return remit.testing.runtime(app, now=datetime.fromisoformat(time))


async def pay(it, amount, **args):
    """Each in a session of its own. Gives "paid", or the rule that stopped it and its reason."""
    it.calls = getattr(it, "calls", 0) + 1
    async with it.client.task(f"t{it.calls}", agent="clerk") as run:
        outcome = await run.step("pay").submit("pay", amount=amount, **args)
    return "paid" if isinstance(outcome, remit.Done) else f"{outcome.rule}: {outcome.reason}"


async def test_a_limit_counts_decimals_exactly(payables):
    app = payables(limits=[Limit("cap", Decimal("0.30"), sum="amount")])
    async with at(app) as it:
        assert "2 decimal places" in await pay(it, "0.105")
        assert "not negative" in await pay(it, "-1")
        assert [await pay(it, each) for each in ("0.1", Decimal("0.200"))] == ["paid"] * 2
        assert await pay(it, "0.01") == "limit:cap: It would pass the limit of 0.30 USD."
    assert app.paid == ["0.1", "0.200"]


async def test_each_currency_has_its_own_limit_and_one_with_none_is_denied(payables):
    limits = [Limit(code, 100, sum="amount", currency=code) for code in ("EUR", "JPY")]
    async with at(payables(AnyMoney, limits=limits)) as it:
        assert await pay(it, "99.99", currency="eur") == "paid"
        assert "0 decimal places" in await pay(it, "0.5", currency="JPY")
        assert await pay(it, 100, currency="JPY") == "paid"
        assert "limit of 100 JPY" in await pay(it, 1, currency="JPY")
        assert "limit of 100.00 EUR" in await pay(it, "0.02", currency="EUR")
        assert "only in EUR and JPY" in await pay(it, 1, currency="USD")
        assert "must be a code" in await pay(it, 1, currency="")


async def test_a_cost_is_in_cents_for_policy_and_written_out_for_a_human(payables):
    policy = (
        ALLOW + '@id("dear") forbid (principal, action, resource) when { context.cost > 1999 };'
    )
    app = payables(policy=policy, cost="amount")
    app.cap(remit.Budget(money=1_000))
    async with at(app) as it:
        assert await pay(it, "20.00") == "dear: "
        with pytest.raises(remit.Stopped, match=r"its 10[.]00 USD, and needs 19[.]99 more"):
            await pay(it, "19.99")


async def test_once_per_takes_several_fields(payables):
    async with at(payables(once_per=("vendor", "invoice"))) as it:
        for vendor, invoice in (("a", "b1"), ("ab", "1"), ("a", "1")):
            assert await pay(it, 1, vendor=vendor, invoice=invoice) == "paid"
        assert "once-per-vendor-and-invoice" in await pay(it, 2, vendor="a", invoice="1")


async def test_a_day_begins_at_midnight_in_the_apps_zone(payables):
    app = payables(zone=NEW_YORK, limits=[Limit("daily", 1, per="day")])
    async with at(app, "2027-01-20T18:00-05:00") as it:
        assert await pay(it, 1) == "paid"
        await it.advance(5.9 * 3600)
        assert "for 2027-01-20" in await pay(it, 1)
        await it.advance(0.2 * 3600)
        assert await pay(it, 1) == "paid"


async def test_each_share_leaves_a_rolling_window_in_its_own_time(payables):
    async with at(payables(limits=[Limit("rolling", 10, sum="amount", window=86_400)])) as it:
        assert await pay(it, 6) == "paid"
        await it.advance(23.9 * 3600)
        assert await pay(it, 4) == "paid"
        assert "for the last 24 hours" in await pay(it, 1)
        await it.restart()
        await it.advance(0.2 * 3600)
        assert "limit:rolling" in await pay(it, 7)
        assert await pay(it, 6) == "paid"


@pytest.mark.parametrize(
    ("before", "after", "loss"),
    [
        ({"once_per": ("vendor", "invoice")}, {"once_per": ("invoice", "vendor")}, "same order"),
        ({"limits": [Limit("a", 5, window=60)]}, {"limits": [Limit("a", 5, window=90)]}, "window"),
        ({"limits": [Limit("a", 5, per="day")]}, {"zone": NEW_YORK}, "time zone"),
        (
            {"limits": [Limit("a", 5, sum="amount")]},
            {"money": Annotated[Decimal, Currency("EUR")]},
            "USD to EUR",
        ),
        ({"cost": "amount"}, {"money": Annotated[Decimal, Currency("EUR")]}, "USD to EUR"),
    ],
)
async def test_a_release_that_would_forget_or_mix_a_count_is_refused(payables, before, after, loss):
    async with at(payables(**before)) as it:
        await pay(it, 1)
        with pytest.raises(remit.RemitError, match=loss):
            await it.restart(payables(**before | after))


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"money": Decimal, "cost": "amount"}, "remit.Currency"),
        ({"money": Annotated[float, Currency("USD")], "cost": "amount"}, "must be an int"),
        ({"money": AnyMoney, "cost": "amount"}, "need one currency"),
        ({"money": AnyMoney, "limits": [Limit("a", 5, sum="amount")]}, "one limit for each"),
        ({"money": Annotated[Decimal, Currency(field="ccy")], "cost": "amount"}, "has no ccy"),
        ({"limits": [Limit("a", 5, sum="amount", currency="EUR")]}, "amount is in USD"),
        ({"limits": [Limit("a", Decimal("0.001"), sum="amount")]}, "2 decimal places"),
        ({"limits": [Limit("a", Decimal("1.5"))]}, "whole number"),
        ({"limits": [Limit("a", 5, per="day", window=60)]}, "Give per or window"),
        ({"limits": [Limit("a", 5, per="day", time_zone="New York")]}, "not a time zone"),
        (
            {"money": AnyMoney, "past": [remit.Past("paid", of="pay", by="vendor", sum="amount")]},
            "Add currency",
        ),
        ({"once_per": ("vendor", "invoce")}, "has no invoce"),
    ],
)
def test_a_mistaken_declaration_says_what_to_do(payables, options, advice):
    with pytest.raises(remit.RemitError, match=advice):
        payables(**options).manifest()


def test_costs_in_two_currencies_are_refused(payables):
    app = payables(cost="amount")

    @app.external(cost="cents")
    async def refund(cents: int) -> None: ...

    with pytest.raises(
        remit.RemitError, match="that of pay is in USD and that of refund is an int"
    ):
        app.manifest()


async def test_the_time_page_pays_on_monday_what_was_approved_on_friday(payables):
    policy = re.search(r"```cedar\n(.*?)```", (ROOT / "docs/time.md").read_text(), re.DOTALL)[1]
    app = payables(policy=policy, zone=NEW_YORK)
    async with at(app, "2027-03-12T18:00-05:00") as it:
        async with it.client.task("t", agent="clerk") as run:
            (forecast,) = await run.dry_run(remit.Call("pay", {"amount": "5"}))
            held = await run.step("pay").submit("pay", amount="5")
            await it.client.human().approve("t", held.key, held.binding)
            await it.advance()
            waiting = await run.step("pay").submit("pay", amount="5")
        assert (held.roles, waiting.roles, it.inbox()) == (("manager",), (), [])
        assert waiting.reason.endswith("It waits until Mon 2027-03-15 09:00 EDT.")
        assert forecast.reason.endswith(waiting.reason)
        await it.advance(timedelta(hours=61, minutes=59).total_seconds())
        assert app.paid == []
        await it.advance(61)
        assert app.paid == ["5"]
