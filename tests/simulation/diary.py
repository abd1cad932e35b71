"""What the people and agents in a run did and saw. The checks trust this, and not the kernel."""

from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple


class Card(NamedTuple):
    """A payment, as an approver reads it."""

    order: str
    cents: int
    tip: Decimal
    price: int | None

    @classmethod
    def of(cls, args, facts):
        tip = Decimal(str(args.get("extras", {}).get("tipAmount", 0)))
        order = args.get("order") or args.get("vendor") or args["invoice"]
        return cls(order, args["cents"], tip, (facts or {}).get("price"))


@dataclass
class Diary:
    changes: list = field(default_factory=list)  # to the rules, each with its control offset
    cards: dict = field(default_factory=dict)  # by the id of the command that approved each
    users: dict = field(default_factory=dict)  # whom the agent named, by session
    delegated: set = field(default_factory=set)  # the sessions in which the chief really did
    proposals: dict = field(default_factory=dict)  # each command's operation, by its id
    altered: set = field(default_factory=set)  # operations proposed as two different calls
    given_up: set = field(default_factory=set)  # operations that a human said not to retry

    def in_force(self, kind, offset):
        return [change for at, change in self.changes if at <= offset and isinstance(change, kind)]
