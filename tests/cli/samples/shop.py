import json
from pathlib import Path

from pydantic import BaseModel

import remit


class Order(BaseModel):
    cents: int


class Refund(BaseModel):
    reference: str
    cents: int


class Payments:
    """It pays whenever it is asked to, and never deduplicates."""

    ledger = Path("payments.jsonl")

    async def refund(self, order_id: str, cents: int, *, reference: str) -> Refund:
        paid = Refund(reference=reference, cents=cents)
        with self.ledger.open("a") as ledger:
            print(paid.model_dump_json(), file=ledger)
        return paid

    async def find(self, *, reference: str) -> Refund | None:
        lines = self.ledger.read_text().splitlines() if self.ledger.exists() else []
        paid = (Refund(**json.loads(line)) for line in lines)
        return next((each for each in paid if each.reference == reference), None)


payments = Payments()

app = remit.App("shop", policy="shop.cedar")


@app.read
async def get_order(order_id: str) -> Order:
    return Order(cents=4_000)


@app.external(timeout=10, settle=30)  # `op` is optional, and comes first
async def refund(op: remit.Operation, /, order_id: str, cents: int) -> Refund:
    return await payments.refund(order_id, cents, reference=op.key)


@refund.probe  # likewise .facts and .undo
async def find_refund(op: remit.Operation, /, order_id: str, cents: int) -> Refund | None:
    return await payments.find(reference=op.key)
