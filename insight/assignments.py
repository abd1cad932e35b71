"""The assignments that agents still have, from one reading of the log."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from remit.schemas.assignments import Assigned, AssignmentDue, Unassigned
from remit.schemas.codec import decode, events_of
from remit.schemas.envelopes import Decision, Record

_IN_EACH_TYPES_NAME = b"ssign"  # so that most records need no decoding


@dataclass(frozen=True, slots=True)
class Assignment:
    session: str
    agent: str
    name: str
    by: str
    schedule: str | None
    due_ms: int
    time_zone: str


def assignments(records: Iterable[Record]) -> list[Assignment]:
    """The soonest first."""
    found: dict[tuple[str, str, str], Assignment] = {}
    for decision in (decode(r.value, Decision) for r in records if _IN_EACH_TYPES_NAME in r.value):
        for event in events_of(decision):
            if not isinstance(event, Assigned | AssignmentDue | Unassigned):
                continue
            key = decision.session, event.agent, event.name
            if isinstance(event, Assigned):
                found[key] = Assignment(
                    *key, event.by, event.schedule, event.due_ms, event.time_zone
                )
            elif isinstance(event, AssignmentDue) and event.due_ms:
                found[key] = replace(found[key], due_ms=event.due_ms)
            else:
                del found[key]
    return sorted(found.values(), key=lambda each: (each.due_ms, each.session, each.name))
