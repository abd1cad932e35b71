"""Anyone's values as text that a terminal or a page can show, with nothing hidden in it."""

import json
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from remit.schemas.hashing import Json
from remit.schemas.keys import actor_of
from remit.schemas.routing import DeputyTurn


def printable(text: str, *, lines: bool = False) -> str:
    """Text from anyone, with nothing left in it that a terminal or a browser would obey."""
    if text.isprintable():
        return text
    kept = "\n" if lines else ""
    return "".join(c if c.isprintable() or c in kept else ascii(c)[1:-1] for c in text)


def cut(text: str, most: int | None) -> str:
    """To at most that many characters, which then end in three dots."""
    return text if most is None or len(text) <= most else text[: most - 3] + "..."


def literal(value: object, most: int | None = None) -> str:
    """As JSON, so that 50 and "50" differ. With `most`, cut to that many characters."""
    return cut(json.dumps(value, ensure_ascii=False), most)


def pairs(value: object, most: int | None = None) -> str:
    """An object as name=value words, each value cut to `most`."""
    if not isinstance(value, dict):
        return literal(value, most)
    names = {name: name if name.isidentifier() else literal(name) for name in value}
    return " ".join(f"{names[name]}={literal(each, most)}" for name, each in value.items())


def roles_needed(roles: Sequence[str], role_sets: Sequence[Sequence[str]]) -> str:
    """Who must approve a held call: "a or b", "a and b", or "2 of a, or a and c"."""
    counted = ([f"{n} of {it}" if n > 1 else it for it, n in Counter(s).items()] for s in role_sets)
    return ", or ".join(map(" and ".join, counted)) or " or ".join(roles)


def who_is_needed(
    roles: Sequence[str],
    role_sets: Sequence[Sequence[str]],
    deputies: Iterable[DeputyTurn] = (),
    excluded: Sequence[str] = (),
) -> str:
    """`roles_needed`, with who may not approve, and who may answer in a role's place."""
    names = " or ".join(human.removeprefix("human:") for human in excluded)
    parts = [roles_needed(roles, role_sets) + (f", but not {names}" if names else "")]
    for turn in (it for it in deputies if it.of in roles):
        minute = datetime.fromtimestamp(-(-turn.from_ms // 60_000) * 60, UTC)  # never too soon
        parts.append(f"{turn.role} may answer for {turn.of} from {minute:%Y-%m-%d %H:%M} UTC")
    return "; ".join(parts)


def still_needed(op: Json) -> str:
    """`who_is_needed`, for an operation of the views with its payloads opened."""
    routing = op["routing"] or {"deputies": (), "excluded": ()}
    turns = [DeputyTurn(**turn) for turn in routing["deputies"]]
    named = routing["excluded"] if isinstance(routing["excluded"], list) else ()  # it may be erased
    return who_is_needed(op["roles"], op["role_sets"], turns, named)


def capacity_of(approval: Json) -> str:
    """In which role a human approved, and by what right if they do not hold it."""
    deputy, lent_by = approval.get("deputy"), approval.get("lent_by")
    role = f"{deputy}, for {approval['role']}" if deputy else str(approval["role"])
    return f"{role}, standing in for {actor_of(lent_by)}" if lent_by else role
