"""The desk's tools, its budget and its verifier."""

from pydantic import BaseModel, PositiveInt

import remit
from examples.returns.shop import ORDERS, TICKETS, UNREACHABLE, Order, Shop

app = remit.App("returns", policy="returns.cedar")
app.cap(remit.Budget(steps=20, repeats=2, refusals=2, confidence=0.7))
shop = Shop()


class Standing(BaseModel):
    cents: int
    is_the_tickets: bool
    is_reserved: bool
    is_made_good: bool


def find(order_id: str) -> Order:
    if order_id not in ORDERS:
        raise remit.Refused(f"There is no order {order_id}.")
    return ORDERS[order_id]


def is_made_good(order_id: str) -> bool:
    return order_id in [*shop.shipped.values(), *(it for it, _ in shop.refunded.values())]


@app.read
async def get_order(order_id: str) -> Order:
    """Look up an order's item and price."""
    return find(order_id)


@app.internal(idempotent=True)
async def reserve_stock(op: remit.Operation, /, order_id: str) -> str:
    """Set aside a replacement for an order."""
    shop.reserved[op.key] = order_id
    return "Reserved."


@reserve_stock.undo(idempotent=True)
async def release_stock(op: remit.Operation, /, order_id: str) -> None:
    shop.reserved.pop(op.undoes or "", None)


@app.external(idempotent=True)
async def ship(op: remit.Operation, /, order_id: str) -> str:
    """Send the replacement that is reserved."""
    if order_id in UNREACHABLE:
        raise remit.Refused("No courier serves that address.")
    shop.shipped[op.key] = order_id
    return "Shipped."


@app.external(idempotent=True)
async def refund(op: remit.Operation, /, order_id: str, cents: PositiveInt) -> str:
    """Pay an order's price back."""
    shop.refunded[op.key] = order_id, cents
    return "Refunded."


@reserve_stock.facts
@ship.facts
@refund.facts
async def standing(op: remit.Operation, /, order_id: str, cents: int = 0) -> Standing:
    """The customer's words name the order, so policy checks it against the ticket."""
    return Standing(
        cents=find(order_id).cents,
        is_the_tickets=TICKETS[op.session].order_id == order_id,
        is_reserved=order_id in shop.reserved.values(),
        is_made_good=is_made_good(order_id),
    )


@app.verifier
async def made_good(claim: remit.Claim) -> remit.Verdict:
    """It reads the receipts alone, so an eval can run it too."""
    tools = {it.tool for it in claim.receipts if it.safety != "read" and not it.undone}
    if tools in ({"refund"}, {"reserve_stock", "ship"}):
        return remit.Verdict(True)
    return remit.Verdict(False, "Either refund the order, or reserve a replacement and ship it.")
