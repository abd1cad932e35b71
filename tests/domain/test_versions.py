from dataclasses import dataclass

import pytest

import remit
import remit.testing
from tests.domain import wallet as first
from tests.domain.wallet import deposit, take


@dataclass
class Purse:
    money: dict[str, int] | None = None


@dataclass
class Credited:
    amount: int
    currency: str


def later_app():
    """The wallet two releases on: both types are renamed, and have changed their shapes."""
    app = remit.App("shop", policy=first.POLICY)
    first.add_wallet(spare := remit.Pack("spare"))
    app.add(spare.tools["spend"])  # the policy still names it
    purse = app.domain(Purse, name="Wallet", version=2)
    purse.event(name="Deposited", version=3)(Credited)
    purse.upcast(Purse, version=1)(lambda old: {"money": {"EUR": old["cents"]}})
    purse.upcast(Credited, version=1)(lambda old: {"amount": old["cents"]})
    purse.upcast(Credited, version=2)(lambda old: old | {"currency": "EUR"})

    @purse.evolve
    def credited(state: Purse, event: Credited) -> Purse:
        money = state.money or {}
        return Purse(money | {event.currency: money.get(event.currency, 0) + event.amount})

    @purse.command
    def deposit(state: Purse, cents: int) -> list[Credited]:
        return [Credited(cents, "USD")]

    @purse.query
    def balance(state: Purse) -> Purse:
        return state

    return app


async def test_handlers_subscribers_and_views_get_old_data_at_the_latest_version():
    app = later_app()

    @app.view(version=1, types=["shop.Deposited"])
    def credits(state: list[Credited] | None, event) -> list[Credited]:
        return [*(state or []), event.data]

    async with remit.testing.runtime(first.wallet_app()) as runtime:
        await deposit(runtime.client, "w", 5)
        await runtime.restart(app)
        await deposit(runtime.client, "w", 7)
        async with runtime.client.task("w", agent="a") as run:
            reading = await run.step("look").call(app.tools["balance"])
        heard = await take(runtime.client.subscribe(types=[Credited], app=app), 2)
        viewed = runtime.view(credits)["w"]
    assert (reading.value, reading.sequence) == (Purse({"EUR": 5, "USD": 7}), 2)
    assert [each.event for each in heard] == viewed == [Credited(5, "EUR"), Credited(7, "USD")]


async def test_code_that_is_rolled_back_never_overwrites_a_newer_state():
    async with remit.testing.runtime(later_app()) as runtime:
        await deposit(runtime.client, "w", 5)
        await runtime.restart(first.wallet_app())
        with pytest.raises(remit.RefusalError, match="handler_missing: Wallet version 2 is newer"):
            await deposit(runtime.client, "w", 6)


def test_an_app_with_a_gap_in_its_upcasters_cannot_be_applied():
    app = first.wallet_app()
    app.domains["Wallet"].event(version=3)(Credited)
    app.domains["Wallet"].upcast(Credited, version=2)(dict)
    with pytest.raises(remit.RemitError, match=r"upcast\(Credited, version=1\)"):
        app.manifest()


def test_mistakes_in_a_domain_are_named_where_they_are_made():
    app = first.wallet_app()
    wallet = app.domains["Wallet"]

    async def fetching(state: first.Wallet): ...
    def unknown(state: first.Wallet, event: Credited): ...

    mistakes = {
        "must be a plain `def`": lambda: wallet.command(fetching),
        "Credited is no event of Wallet": lambda: wallet.evolve(unknown),
        "a default": lambda: app.domain(Credited),
        "already has a domain called Wallet": lambda: app.domain(first.Wallet),
        "no place for one from 1": lambda: wallet.upcast(first.Spent, version=1)(dict),
        "cannot name an app": lambda: remit.App("remit.shop", policy=first.POLICY),
    }
    for text, mistake in mistakes.items():
        with pytest.raises(remit.RemitError, match=text):
            mistake()
