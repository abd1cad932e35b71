"""Bounds around approved calls: every field is held to what a human approved, or is named."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from remit.insight.suggest.conditions import (
    Condition,
    Date,
    Fields,
    Mark,
    Path,
    Quantity,
    Value,
    has_literal,
    limit,
    steps_to,
)

MOST_VALUES = 50
_PARTS = ("args", "facts", "session", "spent", "repeats")
_ID = re.compile(r"(?i:(^|[_-])(uu)?id)$|[a-z]I[dD]$")
_TIME = re.compile(r"(^|_)(at|at_ms|time|time_ms|timestamp|date|now)$|[a-z](At|Time|Date)$")
_UNIT = re.compile(r"(?i:currency|(^|_)(ccy|unit|asset|denomination)$)|[a-z]Unit$")
_NUMBER_OR_JSON = re.compile(r"[-+$€£]?\.?\d|[\[{\"]")
_NEVER = Condition(("args",), "in", ())


@dataclass(frozen=True, slots=True)
class Declared:
    """What a tool's schemas say and its past calls cannot."""

    paths: frozenset[Path] = frozenset()
    """Every field, including the optional ones that no call has yet given."""
    codes: frozenset[int] = frozenset()
    """The members of integer enums. A code between two approved codes is not thereby approved."""


@dataclass(slots=True)
class Bounds:
    conditions: list[Condition] = field(default_factory=list)
    unbounded: list[Path] = field(default_factory=list)
    """The fields that the conditions leave open."""
    loose: list[Path] = field(default_factory=list)
    """The fields for which some approved calls were left out, as nothing could bound them."""


def named(path: Path) -> str:
    return ".".join(path)


def is_unit(path: Path) -> bool:
    """An amount that was approved in one unit says nothing of the same amount in another."""
    return path[0] in _PARTS and bool(_UNIT.search(path[-1]))


def is_serial(path: Path) -> bool:
    """Ids and clocks only grow, so a limit on one would shut out every later call."""
    return bool(_ID.search(path[-1]) or (path[0] != "args" and _TIME.search(path[-1])))


def is_quantity(value: Value | None) -> bool:
    return isinstance(value, Quantity) and not isinstance(value, bool)


def bounds_of(calls: list[Fields], declared: Declared, any_value: Collection[str]) -> Bounds:
    """Leave out the calls that cannot be bounded, and draw the bounds around the rest."""
    loose: list[Path] = []
    while calls:
        bounds = Bounds(loose=loose)
        for path in _paths(calls, declared):
            if named(path) in any_value:
                bounds.unbounded.append(path)
            elif not any(named(above) in any_value for above in steps_to(path)):
                _bound(bounds, path, calls, declared)
        lists = [each for each in bounds.conditions if each.test == "in"]
        inside = [it for it in calls if all(each.holds(it) for each in lists)]
        if len(inside) == len(calls):
            return bounds
        calls = inside
    return Bounds([_NEVER], loose=loose)


def _paths(calls: list[Fields], declared: Declared) -> list[Path]:
    paths = declared.paths.union(*calls)
    return sorted((it for it in paths if it[0] in _PARTS), key=lambda it: (it[0] != "facts", it))


def _bound(bounds: Bounds, path: Path, calls: list[Fields], declared: Declared) -> None:
    seen = [it[path] for it in calls if path in it]
    if not seen:
        if len(path) > 1 and (len(path) == 2 or any(path[:-1] in it for it in calls)):
            bounds.conditions.append(Condition(path, "in", (), frozenset(steps_to(path))))
        return
    if set(seen) == {Mark.RECORD}:  # its own fields bound it
        return
    optional = frozenset(
        step
        for step in steps_to(path)
        if any(step not in it and (len(step) == 1 or step[:-1] in it) for it in calls)
    )
    if _are_amounts(path, seen, declared) and len(set(seen)) > 1:
        amounts = [it for it in seen if isinstance(it, Quantity)]
        bounds.conditions.append(limit(path, ">=", min(amounts), optional))
        bounds.conditions.append(limit(path, "<=", max(amounts), optional))
        return
    counts = Counter(it for it in seen if _can_be_listed(path, it))
    is_varied = len(counts) > min(MOST_VALUES, max(2, len(calls) // 2))
    if is_varied and _are_names(path, seen):
        bounds.unbounded.append(path)
        return
    listed = [it for it, times in counts.most_common(MOST_VALUES) if times > 1 or not is_varied]
    if set(listed) != set(seen) and path not in bounds.loose:
        bounds.loose.append(path)
    bounds.conditions.append(Condition(path, "in", tuple(sorted(listed, key=_order)), optional))


def _are_amounts(path: Path, seen: list[Value], declared: Declared) -> bool:
    if len(set(map(type, seen))) > 1 or not is_quantity(seen[0]):
        return False
    return not (is_serial(path) or (type(seen[0]) is int and declared.codes.issuperset(seen)))


def _are_names(path: Path, seen: list[Value]) -> bool:
    """Values that only say which thing a call is about. No two calls need share one."""
    if is_serial(path):
        return all(type(it) in (str, int, Date) for it in seen)
    is_note = path[0] == "session"
    return is_note and all(isinstance(it, str) and not _NUMBER_OR_JSON.match(it) for it in seen)


def _can_be_listed(path: Path, value: Value) -> bool:
    """Cedar sees a list as a set, so an agent could repeat an approved item a thousand times."""
    is_agents_list = path[0] == "args" and isinstance(value, frozenset) and bool(value)
    return has_literal(value) and not is_agents_list


def _order(value: Value) -> tuple[str, str]:
    """The same in every process, since a rule's id comes from its text."""
    text = sorted(map(str, value)) if isinstance(value, frozenset) else value
    return type(value).__name__, str(text)
