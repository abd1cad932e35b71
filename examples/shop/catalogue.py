"""Reading a catalogue from a folder. Whatever a tool relies on is checked here, not mid-write."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, FiniteFloat, TypeAdapter, ValidationError, model_validator

from .store import Catalogue, Record
from .tools import describe


class BadCatalogue(Exception):
    """A folder does not hold a catalogue."""


class _Shape(BaseModel, extra="allow", coerce_numbers_to_str=True):
    pass


class _Name(_Shape):
    first_name: str
    last_name: str


class _Address(_Shape):
    zip: str


class _PaymentMethod(_Shape):
    source: str
    balance: FiniteFloat | None = None

    @model_validator(mode="after")
    def _gift_cards_have_a_balance(self) -> Self:
        if self.source == "gift_card" and self.balance is None:
            raise ValueError("a gift card needs a balance")
        return self


class _User(_Shape):
    name: _Name
    address: _Address
    email: str
    payment_methods: dict[str, _PaymentMethod]


class _Item(_Shape):
    item_id: str
    price: FiniteFloat
    options: dict[str, Any]


class _Line(_Item):
    name: str
    product_id: str


class _Payment(_Shape):
    transaction_type: str
    amount: FiniteFloat
    payment_method_id: str


class _Order(_Shape):
    user_id: str
    status: str
    items: list[_Line]
    payment_history: list[_Payment] = Field(min_length=1)


class _Variant(_Item):
    available: bool


class _Product(_Shape):
    name: str
    product_id: str
    variants: dict[str, _Variant]


def load_catalogue(folder: Path) -> Catalogue:
    """Read users.json, orders.json and products.json, each an object of records keyed by id."""
    users = _load(folder / "users.json", TypeAdapter(dict[str, _User]))
    orders = _load(folder / "orders.json", TypeAdapter(dict[str, _Order]))
    products = _load(folder / "products.json", TypeAdapter(dict[str, _Product]))
    for order_id, order in orders.items():
        if order["user_id"] not in users:
            raise BadCatalogue(f"The owner of order {order_id!r} is not in {folder}/users.json.")
    return {"users": users, "orders": orders, "products": products}


def _load(path: Path, table: TypeAdapter[Any]) -> dict[str, Record]:
    try:
        records = table.validate_json(path.read_text(encoding="utf-8-sig"))
    except ValidationError as error:
        raise BadCatalogue(f"Cannot read {path}: {describe(error)}") from None
    except (OSError, UnicodeDecodeError) as error:
        raise BadCatalogue(f"Cannot read {path} as UTF-8 text: {error}") from None
    return {key: record.model_dump(exclude_unset=True) for key, record in records.items()}
