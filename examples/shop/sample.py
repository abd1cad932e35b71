"""The shop's own small catalogue, all of it placeholders.

`customer_N`, for N from 1 to 12, is "Customer N" at customer_N@example.com with zip 100NN, and pays
with `credit_card_N`, `paypal_N` or `gift_card_N`. Each has the eight orders below, so that order
`#W0302` is customer 3's second.
"""

from .store import Catalogue, Record

CUSTOMERS = 12
GIFT_CARD_BALANCE = 150.0

# product id: its name, what its variants differ in, and each variant's price
PRODUCTS = {
    "mug": ("Mug", "color", {"blue": 12.5, "white": 11.0, "gold": 19.0}),
    "lamp": ("Desk Lamp", "finish", {"steel": 39.0, "brass": 54.5}),
    "kettle": ("Kettle", "capacity", {"1l": 44.0, "2l": 58.25}),
    "backpack": ("Backpack", "size", {"small": 64.0, "large": 89.0}),
    "headphones": ("Headphones", "connection", {"wired": 129.0, "wireless": 219.0}),
    "chair": ("Office Chair", "material", {"mesh": 349.0, "leather": 529.0}),
    "camera": ("Camera", "lens", {"prime": 749.0, "zoom": 899.0}),
    "laptop": ("Laptop", "screen", {"13in": 1099.0, "15in": 1349.0, "17in": 1699.0}),
}
SOLD_OUT = {"mug-gold", "laptop-17in"}

# status, how it was paid, and its items
ORDERS = [
    ("pending", "credit_card", ["mug-blue", "lamp-steel"]),
    ("pending", "credit_card", ["laptop-13in", "backpack-small"]),
    ("delivered", "credit_card", ["kettle-1l", "mug-white", "mug-white"]),
    ("delivered", "credit_card", ["camera-zoom", "backpack-large"]),
    ("pending", "gift_card", ["headphones-wired"]),
    ("delivered", "paypal", ["chair-mesh", "lamp-brass"]),
    ("processed", "paypal", ["chair-leather"]),
    ("cancelled", "credit_card", ["headphones-wireless"]),
]


def sample_catalogue() -> Catalogue:
    products = {product_id: _product(product_id) for product_id in PRODUCTS}
    users: dict[str, Record] = {}
    orders: dict[str, Record] = {}
    for customer in range(1, CUSTOMERS + 1):
        own = [_order(customer, number, products) for number in range(1, len(ORDERS) + 1)]
        orders |= {order["order_id"]: order for order in own}
        users[f"customer_{customer}"] = _user(customer, [order["order_id"] for order in own])
    return {"users": users, "orders": orders, "products": products}


def _product(product_id: str) -> Record:
    name, option, prices = PRODUCTS[product_id]
    variants = {}
    for choice, price in prices.items():
        item_id = f"{product_id}-{choice}"
        variants[item_id] = {
            "item_id": item_id,
            "options": {option: choice},
            "available": item_id not in SOLD_OUT,
            "price": price,
        }
    return {"name": name, "product_id": product_id, "variants": variants}


def _user(customer: int, order_ids: list[str]) -> Record:
    details: dict[str, Record] = {
        "credit_card": {"brand": "visa", "last_four": f"{customer:04}"},
        "paypal": {},
        "gift_card": {"balance": GIFT_CARD_BALANCE},
    }
    return {
        "name": {"first_name": "Customer", "last_name": str(customer)},
        "address": _address(customer),
        "email": f"customer_{customer}@example.com",
        "payment_methods": {
            f"{source}_{customer}": {"source": source, "id": f"{source}_{customer}", **extra}
            for source, extra in details.items()
        },
        "orders": order_ids,
    }


def _order(customer: int, number: int, products: dict[str, Record]) -> Record:
    status, source, item_ids = ORDERS[number - 1]
    lines = [_line(products[item_id.partition("-")[0]], item_id) for item_id in item_ids]
    total = sum(line["price"] for line in lines)
    shipment = {"tracking_id": [f"T{customer:02}{number:02}"], "item_ids": list(item_ids)}
    return {
        "order_id": f"#W{customer:02}{number:02}",
        "user_id": f"customer_{customer}",
        "address": _address(customer),
        "items": lines,
        "fulfillments": [shipment] if status in ("processed", "delivered") else [],
        "status": status,
        "payment_history": [
            {"transaction_type": kind, "amount": total, "payment_method_id": f"{source}_{customer}"}
            for kind in (["payment", "refund"] if status == "cancelled" else ["payment"])
        ],
    }


def _line(product: Record, item_id: str) -> Record:
    variant = product["variants"][item_id]
    return {
        "name": product["name"],
        "product_id": product["product_id"],
        "item_id": item_id,
        "price": variant["price"],
        "options": variant["options"],
    }


def _address(customer: int) -> Record:
    return {
        "address1": f"{customer} Example Street",
        "address2": "",
        "city": "Exampleton",
        "state": "NY",
        "country": "USA",
        "zip": f"100{customer:02}",
    }
