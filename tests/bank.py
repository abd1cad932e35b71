"""A small app for tests, in front of a receiver that counts and never deduplicates."""

import asyncio
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

import remit

POLICY = Path(__file__).with_name("bank.cedar")


class Order(BaseModel):
    owner: str
    cents: int


class Notes(BaseModel):
    customer: str | None = None


@dataclass
class Bank:
    """`faults` are used up by the next payments: an exception, or ("after", exception)."""

    orders: dict = field(
        default_factory=lambda: {
            "A1": Order(owner="c1", cents=4_000),
            "A2": Order(owner="c1", cents=90_000),
            "B1": Order(owner="c2", cents=100),
        }
    )
    paid: list = field(default_factory=list)  # (reference, order, cents)
    faults: deque = field(default_factory=deque)

    async def pay(self, reference, order_id, cents):
        fault = self.faults.popleft() if self.faults else None
        if isinstance(fault, Exception):
            raise fault
        self.paid.append((reference, order_id, cents))
        await asyncio.sleep(0)
        if fault:
            raise fault[1]
        return f"paid {cents}"

    def find(self, reference):
        return next((f"paid {cents}" for key, _, cents in self.paid if key == reference), None)

    @property
    def amounts(self):
        return [cents for _, _, cents in self.paid]


def bank_app(bank, policy=POLICY, *, probe=True, **options):
    app = remit.App("bank", policy=policy, notes=Notes)

    @app.read
    async def identify(op: remit.Operation, /, customer: str) -> str:
        op.notes.set_once("customer", customer)
        return customer

    @app.read
    async def get_order(order_id: str) -> Order:
        if order_id not in bank.orders:
            raise remit.Refused("no such order")
        return bank.orders[order_id]

    @app.external(**{"timeout": 5, "settle": 0, "cost": "cents"} | options)
    async def refund(op: remit.Operation, /, order_id: str, cents: int) -> str:
        return await bank.pay(op.key, order_id, cents)

    @refund.facts
    async def order_as_it_stands(order_id: str, cents: int) -> Order:
        if order_id not in bank.orders:
            raise remit.Refused("no such order")
        return bank.orders[order_id]

    if probe:

        @refund.probe
        async def find_refund(op: remit.Operation, /, order_id: str, cents: int) -> str | None:
            return bank.find(op.key)

    return app
