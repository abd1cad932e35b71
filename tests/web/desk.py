"""More tools for the bank's app, with the kinds of argument, rule and result that forms meet."""

from decimal import Decimal
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

import remit


class Delivery(BaseModel):
    speed: Literal["slow", "fast"] = "slow"
    postage_cents: int = 0


class Transfer(BaseModel):
    reference: str
    fee_cents: int


def add_tools(app, books):
    app.fragments.append(Path(__file__).with_suffix(".cedar"))

    @app.external
    async def mail(
        op: remit.Operation,
        /,
        body: str,
        delivery: Delivery,
        cc: Annotated[str | None, Field(description="Who gets a copy.")] = None,
        is_signed: bool = False,
    ) -> None:
        await books.pay(op.key, "mail", (body, delivery.model_dump(), cc, is_signed))

    deputy = remit.Deputy("finance", of="supervisor", after=3600)

    @app.external(approvers=remit.Approvers(never=("asker",), deputies=(deputy,), stand_ins=True))
    async def transfer(asker: str) -> None: ...

    two_a_customer = remit.Limit("credit-per-customer", 200_000, sum="cents", by="customer")

    @app.external(cost="cents", limits=[two_a_customer])
    async def credit(op: remit.Operation, /, customer: str, cents: int) -> str:
        return await books.pay(op.key, customer, cents)

    @app.external(cost="cents", confirm_within=1)
    async def payout(op: remit.Operation, /, cents: int) -> str:
        return await books.pay(op.key, "payout", cents)

    weekly = remit.Limit("gifts", Decimal("5000.50"), sum="amount", window=7 * 86_400)

    @app.external(limits=[weekly])
    async def gift(
        op: remit.Operation, /, amount: Annotated[Decimal, remit.Currency("EUR")]
    ) -> str:
        return await books.pay(op.key, "gift", str(amount))

    @app.external(cost="cents", settle=0)
    async def wire(op: remit.Operation, /, cents: int) -> Transfer:
        return Transfer(reference=await books.pay(op.key, "wire", cents), fee_cents=0)
