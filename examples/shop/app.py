"""Retail support on Remit: the shop's 16 tools, governed by shop.cedar."""

from typing import Any

from pydantic import BaseModel

import remit

from . import facts, verifiers
from .connector import Shop
from .store import Record


class Notes(BaseModel):
    """What receipts have noted. A write to an order takes it out of `orders_fresh`."""

    customer: str | None = None
    orders_seen: list[str] = []
    orders_fresh: list[str] = []


app = remit.App("shop", policy="shop.cedar", notes=Notes)

open_read = app.read(timeout=10)
record_read = app.read(timeout=10, groups=["customer_records"])
user_write = app.external(timeout=5, settle=5, groups=["customer_records"])
order_write = app.external(
    timeout=5, settle=5, groups=["customer_records", "order_writes"], cost="facts.refund_cents"
)


async def _read(op: remit.Operation, tool: str, **arguments: object) -> Any:
    return await Shop(op.session).call(tool, **arguments)


async def _identify(op: remit.Operation, tool: str, **arguments: object) -> str:
    user_id = str(await _read(op, tool, **arguments))
    op.notes.set_once("customer", user_id)
    return user_id


async def _write(op: remit.Operation, tool: str, **arguments: object) -> Record:
    return _noted(op, await Shop(op.session).call(tool, op.key, **arguments))


async def find_write(op: remit.Operation, /, **_: object) -> Record | None:
    """The shop deduplicates nothing, but it can look a write up by its reference."""
    results = await Shop(op.session).applied(op.key)
    return _noted(op, results[0]) if results else None


def _noted(op: remit.Operation, written: Record) -> Record:
    if "order_id" in written:
        op.notes.discard("orders_fresh", written["order_id"])
    return written


@open_read
async def find_user_id_by_email(op: remit.Operation, /, email: str) -> str:
    """Identify the customer by email address."""
    return await _identify(op, "find_user_id_by_email", email=email)


@open_read
async def find_user_id_by_name_zip(
    op: remit.Operation, /, first_name: str, last_name: str, zip: str
) -> str:
    """Identify the customer by name and zip code."""
    name = {"first_name": first_name, "last_name": last_name}
    return await _identify(op, "find_user_id_by_name_zip", **name, zip=zip)


@record_read
async def get_user_details(op: remit.Operation, /, user_id: str) -> Record:
    """Read a customer's address, payment methods and order ids."""
    return dict(await _read(op, "get_user_details", user_id=user_id))


@record_read
async def get_order_details(op: remit.Operation, /, order_id: str) -> Record:
    """Read an order's status, items and payments."""
    order: Record = await _read(op, "get_order_details", order_id=order_id)
    op.notes.add("orders_seen", order_id)
    op.notes.add("orders_fresh", order_id)
    return order


@open_read
async def get_product_details(op: remit.Operation, /, product_id: str) -> Record:
    """Read a product's variants, with their prices and stock."""
    return dict(await _read(op, "get_product_details", product_id=product_id))


@open_read
async def list_all_product_types(op: remit.Operation, /) -> dict[str, str]:
    """List each product's name and id."""
    return dict(await _read(op, "list_all_product_types"))


@open_read
async def calculate(op: remit.Operation, /, expression: str) -> str:
    """Work out an arithmetic expression."""
    return str(await _read(op, "calculate", expression=expression))


@open_read
async def think(op: remit.Operation, /, thought: str) -> str:
    """Write a thought down. It changes nothing."""
    return str(await _read(op, "think", thought=thought))


@open_read
async def transfer_to_human_agents(op: remit.Operation, /, summary: str) -> str:
    """Hand the customer over to a person."""
    return str(await _read(op, "transfer_to_human_agents", summary=summary))


@order_write
async def cancel_pending_order(op: remit.Operation, /, order_id: str, reason: str) -> Record:
    """Cancel a pending order and refund it: "no longer needed" or "ordered by mistake"."""
    return await _write(op, "cancel_pending_order", order_id=order_id, reason=reason)


@order_write
async def modify_pending_order_address(
    op: remit.Operation,
    /,
    order_id: str,
    address1: str,
    address2: str,
    city: str,
    state: str,
    country: str,
    zip: str,
) -> Record:
    """Send a pending order to another address."""
    address = _address(address1, address2, city, state, country, zip)
    return await _write(op, "modify_pending_order_address", order_id=order_id, **address)


@order_write
async def modify_pending_order_payment(
    op: remit.Operation, /, order_id: str, payment_method_id: str
) -> Record:
    """Pay for a pending order another way."""
    change = {"order_id": order_id, "payment_method_id": payment_method_id}
    return await _write(op, "modify_pending_order_payment", **change)


@order_write
async def modify_pending_order_items(
    op: remit.Operation,
    /,
    order_id: str,
    item_ids: list[str],
    new_item_ids: list[str],
    payment_method_id: str,
) -> Record:
    """Swap items of a pending order for other variants, and settle the difference."""
    swap = _swap(order_id, item_ids, new_item_ids, payment_method_id)
    return await _write(op, "modify_pending_order_items", **swap)


@order_write
async def return_delivered_order_items(
    op: remit.Operation, /, order_id: str, item_ids: list[str], payment_method_id: str
) -> Record:
    """Take back items of a delivered order, for a refund."""
    items = {"order_id": order_id, "item_ids": item_ids, "payment_method_id": payment_method_id}
    return await _write(op, "return_delivered_order_items", **items)


@order_write
async def exchange_delivered_order_items(
    op: remit.Operation,
    /,
    order_id: str,
    item_ids: list[str],
    new_item_ids: list[str],
    payment_method_id: str,
) -> Record:
    """Exchange items of a delivered order for other variants, and settle the difference."""
    swap = _swap(order_id, item_ids, new_item_ids, payment_method_id)
    return await _write(op, "exchange_delivered_order_items", **swap)


@user_write
async def modify_user_address(
    op: remit.Operation,
    /,
    user_id: str,
    address1: str,
    address2: str,
    city: str,
    state: str,
    country: str,
    zip: str,
) -> Record:
    """Change a customer's default address."""
    address = _address(address1, address2, city, state, country, zip)
    return await _write(op, "modify_user_address", user_id=user_id, **address)


def _address(*parts: str) -> Record:
    names = ("address1", "address2", "city", "state", "country", "zip")
    return dict(zip(names, parts, strict=True))


def _swap(*parts: object) -> Record:
    names = ("order_id", "item_ids", "new_item_ids", "payment_method_id")
    return dict(zip(names, parts, strict=True))


get_user_details.facts(facts.of_user)
get_order_details.facts(facts.of_order)
cancel_pending_order.facts(facts.of_cancellation)
modify_pending_order_address.facts(facts.of_order)
modify_pending_order_payment.facts(facts.of_order)
modify_pending_order_items.facts(facts.of_swap)
return_delivered_order_items.facts(facts.of_return)
exchange_delivered_order_items.facts(facts.of_swap)
modify_user_address.facts(facts.of_user)

for tool in app.tools.values():
    if tool.safety == "external":
        tool.probe(find_write)

app.verifier(verifiers.each_write_landed_once)
app.verifier(agent=verifiers.RECORDED_AGENT)(verifiers.as_the_benchmark_scores)
