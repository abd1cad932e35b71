"""`evolve`: how each event changes a session. Replay needs nothing else, not even payloads."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from remit.kernel.state.rows import row_key
from remit.kernel.state.session import Chain, Seen, Session, Stamp
from remit.kernel.timing import MAX_MEMORY_MS
from remit.schemas.envelopes import Decision
from remit.schemas.hashing import sha256
from remit.schemas.model import Event

E = TypeVar("E", bound=Event)

_FOLDS: dict[type[Event], Callable[[Session, Any], None]] = {}


def folds(kind: type[E]) -> Callable[[Callable[[Session, E], None]], Callable[[Session, E], None]]:
    def register(fold: Callable[[Session, E], None]) -> Callable[[Session, E], None]:
        _FOLDS[kind] = fold
        return fold

    return register


def evolve(session: Session, event: Event) -> None:
    """An event with no fold is only news: it changes nothing that a decision depends on."""
    if fold := _FOLDS.get(type(event)):
        fold(session, event)


def link(session: Session, decision: Decision, stored: bytes) -> None:
    """Make a decision the end of its session's chain, and remember the command it answered."""
    session.put(Chain(sequence=decision.sequence, hash=sha256(stored), at_ms=decision.now_ms))
    if decision.duplicate_of is None and decision.command_expires_ms > decision.now_ms:
        session.put(
            Seen(
                key=row_key(decision.actor, decision.command_id),
                sequence=decision.sequence,
                refusal=decision.refusal,
                forget_ms=min(decision.command_expires_ms, decision.now_ms + MAX_MEMORY_MS),
            )
        )


def stamp_of(decision: Decision) -> Stamp:
    return Stamp(decision.now_ms, decision.source_ms, decision.grant, decision.control_offset)


def replay(session: Session, decision: Decision, stored: bytes, events: Iterable[Event]) -> None:
    session.stamp = stamp_of(decision)
    for event in events:
        evolve(session, event)
    link(session, decision, stored)
