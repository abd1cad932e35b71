"""A small domain for tests."""

import asyncio
from pathlib import Path

from pydantic import BaseModel

import remit

POLICY = Path(__file__).with_name("wallet.cedar")


class Wallet(BaseModel):
    cents: int = 0


class Deposited(BaseModel):
    cents: int


class Spent(BaseModel):
    cents: int
    on: str


def add_wallet(app, **spend_options):
    wallet = app.domain(Wallet)
    wallet.event(Deposited)
    wallet.event(Spent)

    @wallet.evolve
    def moved(state: Wallet, event: Deposited | Spent) -> Wallet:
        return Wallet(cents=state.cents + (-1 if isinstance(event, Spent) else 1) * event.cents)

    @wallet.command
    def deposit(state: Wallet, cents: int) -> list[Deposited]:
        return [Deposited(cents=cents)]

    @wallet.command(**spend_options)
    def spend(
        state: Wallet, cents: int, on: str = "tea", expected_sequence: int | None = None
    ) -> list[Spent]:
        if cents > state.cents:
            raise remit.Refused(f"only {state.cents} cents are left")
        if on.startswith("bug"):
            raise KeyError(on)
        return [Spent(cents=cents, on=on)]

    @wallet.query
    def balance(state: Wallet) -> int:
        return state.cents

    return wallet


def wallet_app(**spend_options):
    app = remit.App("shop", policy=POLICY)
    add_wallet(app, **spend_options)
    return app


async def deposit(client, session, *amounts):
    async with client.task(session, agent="a") as run:
        for cents in amounts:
            await run.step(f"deposit-{cents}").call("deposit", cents=cents)


async def take(subscription, count):
    taken = []
    async with asyncio.timeout(60):
        async for received in subscription:
            taken.append(received)
            if len(taken) == count:
                break
    return taken
