"""Claim ids that workers have offered ahead.

They are kept in memory alone. Losing them costs one trip through Kafka, and guarantees that a new
owner of the partition never uses one twice.
"""

from remit.kernel.drafting.draft import Draft, Offered
from remit.schemas.partitions import Offer

MAX_LIFE_MS = 2_000  # how long a dead worker can go on being granted attempts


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

    def spend(self, draft: Draft) -> None:
        for order in draft.orders:
            offered = self.next.get(order.tool_version)
            if offered and order.claim == offered.claim:
                claims, _, number = offered.claim.rpartition(".")
                if (following := int(number) + 1) < self._counts[order.tool_version]:
                    claim = f"{claims}.{following}"
                    self.next[order.tool_version] = Offered(offered.worker, claim, offered.until_ms)
                else:
                    del self.next[order.tool_version]
