"""The gauges view: how much of each limit is used, and which circuit breakers have tripped."""

from collections.abc import Sequence
from typing import Any

import msgspec

from remit.policy.control.lineage import limit_in
from remit.projections.projection import Projection, Step, entry, newest_first, types
from remit.schemas.limits import LimitReleased, LimitReserved
from remit.schemas.partitions import BreakerMoved, Circuit


class LimitUsage(msgspec.Struct, array_like=True, gc=False, tag=0):
    """One period of a limit, by its stored name. With `by`, `session` ends in a pseudonym."""

    limit: str
    session: str
    period: str
    maximum: int = 0
    used: int = 0
    refused: int = 0
    updated_ms: int = 0


class Breaker(msgspec.Struct, array_like=True, gc=False, tag=1):
    """As the worker of one partition last reported it."""

    tool: str
    circuit: Circuit
    partition: int
    tripped: bool = False
    since_ms: int = 0
    trips: int = 0


Row = LimitUsage | Breaker
_KINDS = frozenset({LimitReserved, LimitReleased, BreakerMoved})


def _key(session: str, event: Any) -> str:
    if type(event) is BreakerMoved:
        return f"{session} {event.circuit} {event.tool}"
    return f"{session} {event.hold.period if type(event) is LimitReserved else event.period}"


class Gauges(Projection[Row]):
    name, version, wants = "gauges", 1, types(_KINDS)
    load = staticmethod(msgspec.msgpack.Decoder(Row).decode)  # type: ignore[assignment]

    def keys(self, steps: Sequence[Step]) -> set[str]:
        return {
            _key(step.decision.session, event)
            for step in steps
            for event in step.events
            if type(event) in _KINDS
        }

    def fold(self, rows: dict[str, Any], step: Step) -> None:
        at = step.decision
        for event in step.events:
            if type(event) not in _KINDS:
                continue
            key = _key(at.session, event)
            if type(event) is BreakerMoved:
                row = rows.setdefault(key, Breaker(event.tool, event.circuit, at.partition))
                row.tripped, row.since_ms = event.tripped, at.now_ms
                row.trips += event.tripped
            elif type(event) is LimitReserved:
                share = event.hold
                row = rows.setdefault(
                    key, LimitUsage(limit_in(at.session), at.session, share.period)
                )
                row.maximum, row.used, row.updated_ms = share.maximum, event.used, at.now_ms
                row.refused += not event.granted
            elif event.amount:
                rows[key].used -= event.amount

    def entries(self, key: str, row: Row) -> tuple[str, ...]:
        if isinstance(row, Breaker):
            return (entry("breaker", "0" if row.tripped else "1", key),)
        return (entry("limit", row.limit, newest_first(row.updated_ms), key),)
