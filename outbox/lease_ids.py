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
class IssuedId:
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
        self._unspent: OrderedDict[str, IssuedId] = OrderedDict()

    def make(self, partition: int, count: int = 0) -> IssuedId:
        now_ms = self._clock()
        while self._unspent and next(iter(self._unspent.values())).kept_ms < now_ms - KEPT_MS:
            self._unspent.popitem(last=False)
        issued = IssuedId(f"{self.process}-{self.new_id()}", partition, now_ms, now_ms, count)
        self._unspent[issued.id] = issued
        return issued

    def keep(self, issued: IssuedId) -> bool:
        """An offer that stands must not be forgotten. False if it is used up."""
        if is_kept := issued.id in self._unspent:
            issued.kept_ms = self._clock()
            self._unspent.move_to_end(issued.id)
        return is_kept

    def spend(self, lease_id: str) -> IssuedId | None:
        """None for an id that is not ours, or has been spent."""
        issued = self._unspent.get(lease_id.partition(".")[0])
        if issued is None or lease_id in issued.spent:
            return None
        issued.spent.add(lease_id)
        if len(issued.spent) >= issued.count:
            del self._unspent[issued.id]
        return issued

    def awaited(self) -> set[int]:
        """Partitions that still owe an answer, and so must be read even if no longer ours."""
        since_ms = self._clock() - AWAITED_MS
        unspent = self._unspent.values()
        return {each.partition for each in unspent if not each.count and each.made_ms > since_ms}
