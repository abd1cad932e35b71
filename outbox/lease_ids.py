"""The lease ids that this process has made up. Each can be spent once, and none is ever stored.

That is what makes a lease safe to deliver twice, or to a worker that has restarted.
"""

import asyncio
import secrets
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from remit.kernel.partition.ports import Clock
from remit.schemas.orders import AnyOrder

KEPT_MS = 300_000  # so that a late lease is answered with `unsent`, and leaves no doubt
AWAITED_MS = 15_000


@dataclass(slots=True)
class Ticket:
    """One id that was asked for, or the stem of `count` ids that were offered."""

    id: str
    partition: int
    made_ms: int
    kept_ms: int
    count: int = 0
    spent: set[str] = field(default_factory=set)
    answer: "asyncio.Future[AnyOrder] | None" = None


class LeaseIds:
    def __init__(self, clock: Clock, new_id: Callable[[], str] | None = None) -> None:
        self._clock = clock
        self.new_id = new_id or (lambda: secrets.token_hex(12))
        self.process = self.new_id()[:12]  # by which a decider knows where to send a lease
        self._tickets: OrderedDict[str, Ticket] = OrderedDict()

    def make(self, partition: int, count: int = 0) -> Ticket:
        now_ms = self._clock()
        while self._tickets and next(iter(self._tickets.values())).kept_ms < now_ms - KEPT_MS:
            self._tickets.popitem(last=False)
        ticket = Ticket(f"{self.process}-{self.new_id()}", partition, now_ms, now_ms, count)
        self._tickets[ticket.id] = ticket
        return ticket

    def keep(self, ticket: Ticket) -> bool:
        """An offer that stands must not be forgotten. False if it is used up."""
        if is_kept := ticket.id in self._tickets:
            ticket.kept_ms = self._clock()
            self._tickets.move_to_end(ticket.id)
        return is_kept

    def spend(self, lease_id: str) -> Ticket | None:
        """None for an id that is not ours, or has been spent."""
        ticket = self._tickets.get(lease_id.partition(".")[0])
        if ticket is None or lease_id in ticket.spent:
            return None
        ticket.spent.add(lease_id)
        if len(ticket.spent) >= ticket.count:
            del self._tickets[ticket.id]
        return ticket

    def awaited(self) -> set[int]:
        """Partitions that still owe an answer, and so must be read even if no longer ours."""
        since_ms = self._clock() - AWAITED_MS
        tickets = self._tickets.values()
        return {each.partition for each in tickets if not each.count and each.made_ms > since_ms}
