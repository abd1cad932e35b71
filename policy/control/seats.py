"""In which roles a human may answer a held call. The decider and the console's cards both ask."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from remit.policy.control.grants import Grant
from remit.policy.control.state import Control
from remit.schemas.errors import Refusal, require
from remit.schemas.keys import actor_of, is_same_actor
from remit.schemas.routing import Away, DeputyTurn


class Seat(NamedTuple):
    """One way to fill a role: by holding it, as a `deputy`, or with a key that was lent."""

    role: str
    deputy: str = ""  # the role that is held in its place
    lent_by: str = ""  # the key of someone who is away


class Vacancy(NamedTuple):
    """What a held call asks for."""

    session: str
    roles: Sequence[str]
    deputies: Sequence[DeputyTurn]
    takes_stand_ins: bool


def seats_of(me: Grant, vacancy: Vacancy, control: Control, now_ms: int) -> list[Seat]:
    """A human's own come first. A stand-in is lent only what a key holds, so none passes it on."""
    lent = (key for away, key in stand_ins(vacancy, control, now_ms) if away.stand_in == me.actor)
    return [
        seat._replace(lent_by="" if key is me else key.key_id)
        for key in (me, *lent)
        for seat in _held_by(key, vacancy, now_ms)
    ]


def free_seat(
    me: Grant, offered: list[Seat], barred: Sequence[str | None], given: Sequence[tuple[str, str]]
) -> Seat:
    """The seat to approve from, or a refusal. `given` has each approval's human and lent key.

    A stand-in's approval is also that of the human who is away, and neither gives another.
    """
    taken = [human for by, lent_by in given for human in (by, actor_of(lent_by)) if human]
    require(not is_among(barred, me.actor), Refusal.OWN_PROPOSAL, "the call names you")
    allowed = [it for it in offered if not is_among(barred, actor_of(it.lent_by))]
    require(allowed, Refusal.OWN_PROPOSAL, "you stand in for someone who may not approve it")
    free = [it for it in allowed if not is_among(taken, me.actor, actor_of(it.lent_by))]
    require(free, Refusal.ALREADY_APPROVED, "each approval must stand for a different human")
    return free[0]


def stand_ins(vacancy: Vacancy, control: Control, now_ms: int) -> Iterator[tuple[Away, Grant]]:
    """Each absence of someone who could answer now, with the key that they lend."""
    for away in control.absences.values() if vacancy.takes_stand_ins else ():
        key = _lent_key(away, control, now_ms) if away.from_ms <= now_ms < away.until_ms else None
        if key and key.supervises(vacancy.session) and _held_by(key, vacancy, now_ms):
            yield away, key


def is_among(humans: Sequence[str | None], *wanted: str) -> bool:
    return any(is_same_actor(each, one) for each in humans for one in wanted)


def _held_by(key: Grant, vacancy: Vacancy, now_ms: int) -> list[Seat]:
    turns = (it for it in vacancy.deputies if it.of in vacancy.roles and it.from_ms <= now_ms)
    own = [Seat(role) for role in vacancy.roles if key.has_role(role)]
    return own + [Seat(turn.of, turn.role) for turn in turns if key.has_role(turn.role)]


def _lent_key(away: Away, control: Control, now_ms: int) -> Grant | None:
    """A sign-in's key expires with the visit, and the newest says which roles its human has."""
    key = control.grants[away.key_id]
    if key.terms.account:
        visits = (it for it in control.grants.values() if it.actor == key.actor)
        key = max(visits, key=lambda it: int(it.key_id.rpartition(":")[2]))
    is_revoked = not control.revoked.isdisjoint((key.key_id, away.key_id))
    return None if is_revoked or (key.has_expired(now_ms) and not key.terms.account) else key
