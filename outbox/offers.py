"""Offering lease ids ahead, so that a proposal and its lease share one decision.

On the direct route an offer stands for as long as heartbeats name it. On the topic it lapses in two
seconds, so it is made only while a tool is busy.
"""

from collections.abc import Iterator

from remit.kernel.partition.ports import Clock
from remit.outbox.lease_ids import IssuedId, LeaseIds
from remit.schemas.partitions import Offer

COUNT = 4096
LIFE_MS = 2_000  # it must outlast its own wait in the queue, or a busy system would get busier
_BUSY_MS, _RENEW_MS = 1_000, 500


class LeaseOffers:
    def __init__(self, lease_ids: LeaseIds, clock: Clock) -> None:
        self._lease_ids, self._clock = lease_ids, clock
        self._last_seen_ms: dict[tuple[int, str], int] = {}
        self._open: dict[tuple[int, str], IssuedId] = {}

    def renewal(
        self, partition: int, version: str, *, is_direct: bool, was_taken_up: bool
    ) -> Offer | None:
        """Called for each write. If no offer `was_taken_up` for it, the owner may have none."""
        place, now_ms = (partition, version), self._clock()
        is_busy = now_ms - self._last_seen_ms.get(place, -_BUSY_MS) < _BUSY_MS
        self._last_seen_ms[place] = now_ms
        last = self._open.get(place)
        is_alive = last and ((is_direct and was_taken_up) or now_ms - last.made_ms < _RENEW_MS)
        if (last and is_alive and len(last.spent) < COUNT / 2) or not (is_direct or is_busy):
            return None
        issued = self._open[place] = self._lease_ids.make(partition, COUNT)
        return Offer(version, issued.id, COUNT, now_ms + LIFE_MS)

    def standing(self) -> set[str]:
        """The tool versions with an open offer, whose ids are kept for a while longer."""
        return {version for (_, version), it in self._open.items() if self._lease_ids.keep(it)}

    def retractions(self, keep: frozenset[int]) -> Iterator[tuple[int, Offer]]:
        """Each is answered after the last lease of its offer, so none of those is missed."""
        for partition, version in list(self._open):
            if partition not in keep:
                del self._open[partition, version]
                yield partition, Offer(version, self._lease_ids.make(partition).id, 0, 0)
