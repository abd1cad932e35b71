"""Lease ids that workers have offered ahead.

They are kept in memory alone. Losing them costs a write one more decision, and guarantees that a
new owner of the partition never uses one twice.
"""

from collections.abc import Iterable

from remit.kernel.drafting.draft import Draft, Offered
from remit.schemas.partitions import Offer

MAX_LIFE_MS = 2_000  # how long a worker that has fallen silent can go on being given leases


def process_of(lease_id: str) -> str:
    """A worker's process begins each id that it makes with a random name of its own."""
    return lease_id.partition("-")[0]


class Offers:
    def __init__(self) -> None:
        self.next: dict[str, Offered] = {}
        self._counts: dict[str, int] = {}

    def add(self, offer: Offer, worker: str, now_ms: int) -> None:
        self.next.pop(offer.tool_version, None)
        if offer.count:
            until_ms = min(offer.until_ms, now_ms + MAX_LIFE_MS)
            self.next[offer.tool_version] = Offered(worker, f"{offer.claims}.0", until_ms)
            self._counts[offer.tool_version] = offer.count

    def stand_until(self, until_ms: int, process: str, versions: Iterable[str]) -> None:
        """A connected worker keeps its offers alive, and they end when its connection does."""
        for version in versions:
            if (offered := self.next.get(version)) and process_of(offered.lease_id) == process:
                self.next[version] = Offered(offered.worker, offered.lease_id, until_ms)

    def spend(self, draft: Draft) -> None:
        for order in draft.orders:
            offered = self.next.get(order.tool_version)
            if offered and order.claim == offered.lease_id:
                stem, _, number = offered.lease_id.rpartition(".")
                if (following := int(number) + 1) < self._counts[order.tool_version]:
                    next_id = f"{stem}.{following}"
                    self.next[order.tool_version] = Offered(
                        offered.worker, next_id, offered.until_ms
                    )
                else:
                    del self.next[order.tool_version]
