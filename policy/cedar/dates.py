"""Showing Cedar a date. In a call's context, each is still spelt as the tool gets it.

Before the switch, a date was a String. A policy from then is given that same String, so each of
its rules means just what it did.
"""

from collections.abc import Iterator

from remit.policy.cedar.expressions import converted, path_of
from remit.policy.contracts.cedar_types import STRING
from remit.policy.contracts.times import DATETIME, WEEKDAYS, dated, in_cedars_syntax
from remit.schemas.errors import Refusal, require
from remit.schemas.hashing import Json


def as_datetimes(context: Json) -> Json:
    """What is no one moment equals no datetime, and a rule that asks which is later fails."""
    return converted(context, "datetime", _datetime)


def as_strings(context: Json) -> Json:
    return converted(context, "datetime", str)


def with_string_dates(kind: Json) -> Json:
    """The type of what `as_strings` gives."""
    if not isinstance(kind, dict):
        return kind
    if DATETIME.items() <= kind.items():
        return {key: value for key, value in kind.items() if key == "required"} | STRING
    return {key: with_string_dates(value) for key, value in kind.items()}


def require_real_weekdays(name: str, rule: Json) -> None:
    """Cedar would take `weekday == "Sat"`, and a rule against Saturdays would never apply."""
    for day in _weekdays_in(rule):
        why = f"in {name}, {day!r} is no weekday; they are {', '.join(WEEKDAYS)}"
        require(day in WEEKDAYS, Refusal.INVALID_POLICY, why)


def _weekdays_in(node: Json, is_compared: bool = False) -> Iterator[str]:
    """Each literal that `context.local.weekday` is compared with, alone or in a set."""
    match node:
        case {"Value": str(day)} if is_compared:
            yield day
        case {"Set": items} if is_compared:
            for item in items:
                yield from _weekdays_in(item, is_compared)
        case {"left": left, "right": right}:
            yield from _weekdays_in(left, path_of(right) == ("local", "weekday"))
            yield from _weekdays_in(right, path_of(left) == ("local", "weekday"))
        case dict() | list():
            for child in node.values() if isinstance(node, dict) else node:
                yield from _weekdays_in(child)


def _datetime(text: str) -> Json:
    return dated(exact) if (exact := in_cedars_syntax(text)) else {"json": text}
