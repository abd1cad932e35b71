"""Offering claims ahead, while a tool is busy and nothing holds it back."""

from collections.abc import Iterator

from remit.kernel.partition.ports import Clock
from remit.outbox.lease_ids import LeaseIds, Ticket
from remit.schemas.partitions import Offer

COUNT = 4096
LIFE_MS = 2_000  # it must outlast its own wait in the queue, or a busy system would get busier
_BUSY_MS, _RENEW_MS = 1_000, 500


class Offering:
    def __init__(self, claims: LeaseIds, clock: Clock) -> None:
        self._claims, self._clock = claims, clock
        self._last_seen_ms: dict[tuple[int, str], int] = {}
        self._open: dict[tuple[int, str], Ticket] = {}

    def renewal(self, partition: int, version: str) -> Offer | None:
        """Called for each write. One that stands alone makes no offer: it would only lapse."""
        place, now_ms = (partition, version), self._clock()
        is_busy = now_ms - self._last_seen_ms.get(place, -_BUSY_MS) < _BUSY_MS
        self._last_seen_ms[place] = now_ms
        last = self._open.get(place)
        is_good = last and now_ms - last.made_ms < _RENEW_MS and len(last.spent) < COUNT / 2
        if is_good or not is_busy:
            return None
        ticket = self._open[place] = self._claims.make(partition, COUNT)
        return Offer(version, ticket.id, COUNT, now_ms + LIFE_MS)

    def retractions(self, keep: frozenset[int]) -> Iterator[tuple[int, Offer]]:
        """Each is answered after the last grant of its offer, so none of those is missed."""
        for partition, version in list(self._open):
            if partition not in keep:
                del self._open[partition, version]
                yield partition, Offer(version, self._claims.make(partition).id, 0, 0)
