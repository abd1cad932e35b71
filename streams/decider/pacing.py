"""How long a partition's owner rests between two transactions.

A commit returns before Kafka has written its markers. A transaction begun in that gap is turned
away, and librdkafka then sleeps for a fixed time, which is several times what the markers take.
"""

BACK_OFF_S = 0.020

_FEW = 4  # a larger batch can be slow for other reasons
_LONGER_BY_S, _SHORTER_BY = 0.0005, 0.01
_MOST_FOR_MARKERS_S = BACK_OFF_S / 2
_GATHER_EACH_S, _MOST_GATHERING_S = 0.001, 0.04


class Pace:
    """Times are on the monotonic clock. Neither wait bears on safety."""

    def __init__(self) -> None:
        self._markers_s = 0.0
        self._ended_s = -BACK_OFF_S
        self._size = 0

    def before_reading_s(self, now_s: float) -> float:
        """A busy partition lets commands gather, since a transaction costs as much as several."""
        gather_s = min(max(0, self._size - _FEW) * _GATHER_EACH_S, _MOST_GATHERING_S)
        return max(0.0, self._ended_s + gather_s - now_s)

    def before_committing_s(self, now_s: float) -> float:
        return max(0.0, self._ended_s + self._markers_s - now_s)

    def committed(self, decisions: int, began_s: float, ended_s: float) -> None:
        """Learn how long markers take: more after each back-off, and otherwise a little less."""
        if decisions <= _FEW and began_s < self._ended_s + BACK_OFF_S:
            if ended_s - began_s >= BACK_OFF_S:
                self._markers_s = min(self._markers_s + _LONGER_BY_S, _MOST_FOR_MARKERS_S)
            else:
                self._markers_s *= 1 - _SHORTER_BY
        self._ended_s, self._size = ended_s, decisions
