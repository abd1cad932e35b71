"""The seven tools that change a store. Each makes all of its checks before its first edit.

Money is floating point, as in the benchmark whose recorded runs this shop reproduces.
"""

from .rules import (
    first_line,
    is_gift_card,
    order_that_is,
    owners_method,
    price_swap,
    require,
    require_funds,
    require_items,
)
from .store import Record, Store

CANCEL_REASONS = ("no longer needed", "ordered by mistake")


def cancel_pending_order(store: Store, /, order_id: str, reason: str) -> Record:
    history = list(order_that_is(store, order_id, "pending")["payment_history"])
    require(reason in CANCEL_REASONS, f"the reason must be one of {CANCEL_REASONS}")
    order = store.edit("orders", order_id)
    for entry in history:
        _move_money(store, order, "refund", entry["amount"], entry["payment_method_id"])
    order.update(status="cancelled", cancel_reason=reason)
    return order


def modify_pending_order_address(
    store: Store,
    /,
    order_id: str,
    address1: str,
    address2: str,
    city: str,
    state: str,
    country: str,
    zip: str,
) -> Record:
    order_that_is(store, order_id, "pending")
    return _readdress(store.edit("orders", order_id), address1, address2, city, state, country, zip)


def modify_pending_order_payment(store: Store, /, order_id: str, payment_method_id: str) -> Record:
    order = order_that_is(store, order_id, "pending")
    method = owners_method(store, order, payment_method_id)
    kinds = [entry["transaction_type"] for entry in order["payment_history"]]
    require(kinds == ["payment"], "only an order with a single payment can change its method")
    [paid] = order["payment_history"]
    require(paid["payment_method_id"] != payment_method_id, "the order already uses that method")
    require_funds(method, paid["amount"])
    order = store.edit("orders", order_id)
    _move_money(store, order, "payment", paid["amount"], payment_method_id)
    _move_money(store, order, "refund", paid["amount"], paid["payment_method_id"])
    return order


def modify_pending_order_items(
    store: Store,
    /,
    order_id: str,
    item_ids: list[str],
    new_item_ids: list[str],
    payment_method_id: str,
) -> Record:
    order = order_that_is(store, order_id, "pending")
    variants, difference = price_swap(store, order, item_ids, new_item_ids)
    require_funds(owners_method(store, order, payment_method_id), difference)
    order = store.edit("orders", order_id)
    kind = "payment" if difference > 0 else "refund"
    _move_money(store, order, kind, abs(difference), payment_method_id)
    for item_id, variant in zip(item_ids, variants, strict=True):
        first_line(order, item_id).update(
            item_id=variant["item_id"], price=variant["price"], options=variant["options"]
        )
    order["status"] = "pending (item modified)"
    return order


def return_delivered_order_items(
    store: Store, /, order_id: str, item_ids: list[str], payment_method_id: str
) -> Record:
    order = order_that_is(store, order_id, "delivered")
    require(
        is_gift_card(owners_method(store, order, payment_method_id))
        or payment_method_id == order["payment_history"][0]["payment_method_id"],
        "a return is refunded to the original payment method or to a gift card",
    )
    require_items(order, item_ids)
    order = store.edit("orders", order_id)
    order.update(
        status="return requested",
        return_items=sorted(item_ids),
        return_payment_method_id=payment_method_id,
    )
    return order


def exchange_delivered_order_items(
    store: Store,
    /,
    order_id: str,
    item_ids: list[str],
    new_item_ids: list[str],
    payment_method_id: str,
) -> Record:
    order = order_that_is(store, order_id, "delivered")
    difference = round(price_swap(store, order, item_ids, new_item_ids)[1], 2)
    require_funds(owners_method(store, order, payment_method_id), difference)
    order = store.edit("orders", order_id)
    order.update(
        status="exchange requested",
        exchange_items=sorted(item_ids),
        exchange_new_items=sorted(new_item_ids),
        exchange_payment_method_id=payment_method_id,
        exchange_price_difference=difference,
    )
    return order


def modify_user_address(
    store: Store,
    /,
    user_id: str,
    address1: str,
    address2: str,
    city: str,
    state: str,
    country: str,
    zip: str,
) -> Record:
    return _readdress(store.edit("users", user_id), address1, address2, city, state, country, zip)


def _readdress(record: Record, *parts: str) -> Record:
    fields = ("address1", "address2", "city", "state", "country", "zip")
    record["address"] = dict(zip(fields, parts, strict=True))
    return record


def _move_money(store: Store, order: Record, kind: str, amount: float, method_id: str) -> None:
    order["payment_history"].append(
        {"transaction_type": kind, "amount": amount, "payment_method_id": method_id}
    )
    method = store.edit("users", order["user_id"])["payment_methods"].get(method_id)
    if method and is_gift_card(method):
        method["balance"] = round(method["balance"] + (amount if kind == "refund" else -amount), 2)
