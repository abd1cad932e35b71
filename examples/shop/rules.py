"""The checks that several of the shop's writes share. None changes anything."""

from collections import Counter

from .store import Record, Refusal, Store


def require(condition: bool, reason: str) -> None:
    if not condition:
        raise Refusal(reason)


def order_that_is(store: Store, order_id: str, status: str) -> Record:
    order = store.get("orders", order_id)
    require(order["status"] == status, f"order {order_id} is {order['status']!r}, not {status!r}")
    return order


def owners_method(store: Store, order: Record, method_id: str) -> Record:
    methods: dict[str, Record] = store.get("users", order["user_id"])["payment_methods"]
    require(method_id in methods, f"the order's owner has no payment method {method_id!r}")
    return methods[method_id]


def is_gift_card(method: Record) -> bool:
    return bool(method["source"] == "gift_card")


def require_funds(method: Record, amount: float) -> None:
    if is_gift_card(method) and method["balance"] < amount:
        raise Refusal(f"the gift card holds {method['balance']:.2f}, and {amount:.2f} is due")


def require_items(order: Record, item_ids: list[str]) -> None:
    held = Counter(line["item_id"] for line in order["items"])
    for item_id, named in Counter(item_ids).items():
        require(
            named <= held[item_id], f"the order has {held[item_id]} of {item_id!r}, not {named}"
        )


def first_line(order: Record, item_id: str) -> Record:
    lines: list[Record] = order["items"]
    return next(line for line in lines if line["item_id"] == item_id)


def price_swap(
    store: Store, order: Record, item_ids: list[str], new_item_ids: list[str]
) -> tuple[list[Record], float]:
    """The variants that replace the items, and what they cost beyond them, unrounded."""
    require_items(order, item_ids)
    require(len(item_ids) == len(new_item_ids), "item_ids and new_item_ids differ in length")
    replacements, difference = [], 0.0
    for item_id, new_item_id in zip(item_ids, new_item_ids, strict=True):
        line = first_line(order, item_id)
        variant = store.get("products", line["product_id"])["variants"].get(new_item_id)
        require(
            variant is not None and variant["available"],
            f"{new_item_id!r} is not an available variant of {line['name']}",
        )
        replacements.append(variant)
        # Not `sum`, which compensates for rounding: the recorded amounts carry this loop's error.
        difference += variant["price"] - line["price"]
    return replacements, difference
