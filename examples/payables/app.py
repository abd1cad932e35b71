"""Accounts payable. Its rules are in these declarations and in payables.cedar."""

from decimal import Decimal
from itertools import count
from typing import Annotated, Any

from pydantic import BaseModel

import remit
from remit.connectors import Http, Secret, StandardWebhooks

HOUR = 3600
DAY = 24 * HOUR
Dollars = Annotated[Decimal, remit.Currency("USD")]

app = remit.App("payables", policy="payables.cedar", time_zone="America/New_York")
app.renamed("field", "invoice_no", to="invoice")  # as version 1 called it
provider = Http(Secret("PROVIDER_URL"))


class Bill(BaseModel):
    owed: Dollars
    requested_by: str


@app.external(
    idempotent=True,
    confirm_within=3 * DAY,
    once_per=("vendor", "invoice"),
    limits=[remit.Limit("daily-cap", 50_000, sum="amount", per="day", by="vendor")],
    past=[remit.Past("bank_change", of="change_bank", by="vendor", within=48 * HOUR)],
    approvers=remit.Approvers(
        never=["facts.requested_by"],
        deputies=[remit.Deputy("controller", of="manager", after=4 * HOUR)],
    ),
)
async def pay(op: remit.Operation, vendor: str, invoice: str, amount: Dollars) -> None:
    payment = {"reference": op.key, "invoice": invoice, "amount": str(amount)}
    await provider.send(op, "POST", "vendors", vendor, "payments", json=payment)


@pay.facts
async def look_up(vendor: str, invoice: str, amount: Dollars) -> Bill:
    bill = await provider.get("vendors", vendor, "bills", invoice)
    if bill is None:
        raise remit.Refused(f"{vendor} has sent no bill {invoice}.")
    return Bill.model_validate(bill)


@pay.callback(StandardWebhooks(Secret("PROVIDER_SECRET")))
async def from_provider(event: dict[str, Any]) -> remit.Confirm | remit.Bounce | None:
    match event:
        case {"type": "payment.settled", "reference": key}:
            return remit.Confirm(key)
        case {"type": "payment.returned", "reference": key, "reason": reason}:
            return remit.Bounce(key, reason)
    return None


@app.external(idempotent=True)
async def change_bank(op: remit.Operation, vendor: str, account: str) -> None:
    await provider.send(op, "PUT", "vendors", vendor, "account", json={"account": account})


@app.external(idempotent=True, past=[remit.Past("payments", of="pay", by=("vendor", "invoice"))])
async def mail_remittance(op: remit.Operation, vendor: str, invoice: str) -> None:
    await provider.send(op, "POST", "vendors", vendor, "remittances", json={"invoice": invoice})


@app.handler(agent="clerk")
async def settle_bill(run: remit.Run) -> None:
    vendor, invoice, amount = run.input["vendor"], run.input["invoice"], run.input["amount"]
    for number in count(1):
        try:
            await run.step(f"pay {number}").call(pay, vendor, invoice, Decimal(amount))
            break
        except (remit.Bounced, remit.Denied) as why:
            await run.escalate(f"Payment {number} did not go through: {why.reason} Try again?")
    await run.step("remittance").call(mail_remittance, vendor, invoice)
    await run.complete()
