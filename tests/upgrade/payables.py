"""An app written against the previous release. Both releases run this very file."""

import json
import os
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints
from pydantic.alias_generators import to_camel

import remit

app = remit.App("payables", policy="payables.cedar")


def _receive(op, tool, **what):
    """The receiver is a file. It drops no repeat, so each line is an effect."""
    with Path(os.environ["PAYABLES_RECEIVER"]).open("a") as receiver:
        print(json.dumps({"task": op.task, "tool": tool, **what}), file=receiver)
    return f"{tool} done"


class Payee(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    bank_account: str
    extra_cents: int = 0


@app.external
async def transfer(op: remit.Operation, /, payee: Payee, amount: Decimal, memo: str = "-") -> str:
    return _receive(op, "transfer", to=payee.bank_account, amount=float(amount), memo=memo)


@app.external(once_per="invoice_id")
async def pay(op: remit.Operation, /, invoice_id: str, cents: int) -> str:
    return _receive(op, "pay", invoice=invoice_id)


@app.external(once_per="code")
async def redeem(
    op: remit.Operation, /, code: Annotated[str, StringConstraints(to_upper=True)]
) -> str:
    return _receive(op, "redeem", code=code)


@app.external(once_per="number")
async def settle(op: remit.Operation, /, number: Decimal) -> str:
    return _receive(op, "settle", number=float(number))


@app.external(limits=[remit.Limit("gifts", 1_000, sum="cents", by="team")])
async def gift(op: remit.Operation, /, cents: int, team: str = "sales") -> str:
    return _receive(op, "gift", cents=cents)


class Account(BaseModel):
    bank_account: str
    balance: Decimal


@app.external
async def wire(op: remit.Operation, /, payee: Payee, cents: int, fee: Decimal = Decimal(0)) -> str:
    return _receive(op, "wire", to=payee.bank_account, cents=cents)


@wire.facts
async def account(payee: Payee, cents: int, fee: Decimal = Decimal(0)) -> Account:
    return Account(bank_account=payee.bank_account, balance=Decimal("120.50"))


@app.external
async def close(op: remit.Operation, /, account: str) -> str:
    return _receive(op, "close")


@app.external
async def freeze(op: remit.Operation, /, account: str) -> str:
    return _receive(op, "freeze")


@app.external
async def deploy(op: remit.Operation, /, env: str | list[str]) -> str:
    return _receive(op, "deploy", env=env)
