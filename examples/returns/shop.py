"""What stands in for the shop's own systems: its orders, its stock, a bank and a courier."""

from dataclasses import dataclass, field

from pydantic import BaseModel


class Order(BaseModel):
    item: str
    cents: int


@dataclass(frozen=True)
class Ticket:
    customer: str
    order_id: str
    text: str


ORDERS = {
    "A1": Order(item="kettle", cents=4_200),
    "A2": Order(item="lamp", cents=3_500),
    "B1": Order(item="vase", cents=2_800),
    "C1": Order(item="kettle", cents=4_200),
}
TICKETS = {
    "first-damage": Ticket("pat", "A1", "The kettle in order A1 arrived cracked."),
    "second-damage": Ticket("pat", "A2", "The lamp in order A2 arrived smashed."),
    "no-courier": Ticket("kim", "B1", "The vase in order B1 arrived in pieces."),
    "unsure": Ticket("lee", "C1", "The kettle in order C1 has a mark. It may be from my stove."),
}
UNREACHABLE = {"B1"}  # orders whose address no courier serves


@dataclass
class Shop:
    """Each write is kept under its operation's key, so a repeat changes nothing."""

    reserved: dict[str, str] = field(default_factory=dict)
    shipped: dict[str, str] = field(default_factory=dict)
    refunded: dict[str, tuple[str, int]] = field(default_factory=dict)
