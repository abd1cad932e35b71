"""What policy must not take the agent's word for: whose record it is, and what would be paid."""

from collections import Counter
from collections.abc import Iterable

from pydantic import BaseModel

import remit

from .connector import Shop
from .store import Record


class Target(BaseModel):
    """A record that does not exist has no owner. The shop will refuse the call itself."""

    owner: str | None
    refund_cents: int


async def of_user(op: remit.Operation, /, user_id: str, **_: object) -> Target:
    user = await Shop(op.session).find("get_user_details", user_id=user_id)
    return Target(owner=user_id if user else None, refund_cents=0)


async def of_order(op: remit.Operation, /, order_id: str, **_: object) -> Target:
    return _target(await _order(op, order_id), 0)


async def of_cancellation(op: remit.Operation, /, order_id: str, **_: object) -> Target:
    order = await _order(op, order_id)
    return _target(order, _cents(entry["amount"] for entry in order.get("payment_history", ())))


async def of_return(
    op: remit.Operation, /, order_id: str, item_ids: list[str], **_: object
) -> Target:
    order = await _order(op, order_id)
    return _target(order, _cents(line["price"] for line in _lines(order, item_ids)))


async def of_swap(
    op: remit.Operation, /, order_id: str, item_ids: list[str], new_item_ids: list[str], **_: object
) -> Target:
    order = await _order(op, order_id)
    lines, cents = _lines(order, item_ids), 0
    if len(lines) != len(new_item_ids):
        return _target(order, 0)
    for line, new_item_id in zip(lines, new_item_ids, strict=True):
        product = await Shop(op.session).find("get_product_details", product_id=line["product_id"])
        if not product or new_item_id not in product["variants"]:
            return _target(order, 0)
        cents += _cents([line["price"], -product["variants"][new_item_id]["price"]])
    return _target(order, cents)


async def _order(op: remit.Operation, order_id: str) -> Record:
    return await Shop(op.session).find("get_order_details", order_id=order_id) or {}


def _target(order: Record, cents: int) -> Target:
    return Target(owner=order.get("user_id"), refund_cents=max(cents, 0))


def _lines(order: Record, item_ids: list[str]) -> list[Record]:
    """None at all if the order does not hold every item, as many times as it is named."""
    lines = order.get("items", [])
    if not Counter(item_ids) <= Counter(line["item_id"] for line in lines):
        return []
    return [next(line for line in lines if line["item_id"] == item_id) for item_id in item_ids]


def _cents(amounts: Iterable[float]) -> int:
    return sum(round(amount * 100) for amount in amounts)
