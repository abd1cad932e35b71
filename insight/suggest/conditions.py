"""Conditions on a call's context, as Python tests and as Cedar text."""

import json
import operator
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal
from enum import Enum
from itertools import takewhile
from typing import Any, Literal

import cedarpy

from remit.policy.contracts.times import in_cedars_syntax


class Mark(Enum):
    """Stands for a value that no condition can name."""

    RECORD = "a record, whose fields have paths of their own"
    OPAQUE = "anything that Cedar cannot look into or compare"


class Date(str):
    """A date or a time, in Cedar's syntax."""


Path = tuple[str, ...]
Quantity = int | Decimal
Scalar = Quantity | str | bool
Value = Scalar | frozenset[Scalar] | Mark
Fields = dict[Path, Value]

_ALWAYS_PRESENT: tuple[Path, ...] = tuple(
    (name,)
    for name in ("args", "facts", "session", "spent", "repeats", "tool_version", "user_verified")
)
_LARGEST_DECIMAL, _LAST_PLACE = Decimal("922337203685477.5807"), Decimal("0.0001")
_COMPARISONS = {  # in Python, and between Cedar's decimals
    "<": (operator.lt, "lessThan"),
    "<=": (operator.le, "lessThanOrEqual"),
    ">": (operator.gt, "greaterThan"),
    ">=": (operator.ge, "greaterThanOrEqual"),
}
_RESERVED = {"true", "false", "if", "then", "else", "in", "is", "like", "has"}
_STRING_OR_APPROVALS = re.compile(r'"(?:\\.|[^"\\])*"|//.*|(\bcontext\s*\.\s*approvals\b)')


@dataclass(frozen=True, slots=True)
class Condition:
    path: Path
    test: Literal["<", "<=", ">", ">=", "in"]
    values: tuple[Value, ...]
    """With none, the field must be absent."""
    optional: frozenset[Path] = frozenset()
    """The field, or the records on the way to it, whose absence meets the condition."""

    def holds(self, fields: Fields) -> bool:
        if (value := fields.get(self.path)) is None:
            return bool(self.optional) and self._first_missing(fields) in self.optional
        if self.test == "in":
            return any(type(value) is type(it) and value == it for it in self.values)
        edge = self.values[0]
        if isinstance(value, Quantity) and isinstance(edge, type(value)):
            return bool(_COMPARISONS[self.test][0](value, edge))
        return False

    def _first_missing(self, fields: Fields) -> Path:
        return next(step for step in steps_to(self.path) if step not in fields)

    def __str__(self) -> str:
        field, values = _access(self.path), self.values
        if self.test == "in":
            if all(isinstance(it, Scalar) for it in values) and len(values) > 1:
                return f"{_set(values)}.contains({field})"
            tests = [
                f"{field}.isEmpty()" if it == frozenset() else f"{field} == {_literal(it)}"
                for it in values
            ]
            return f"({' || '.join(tests)})" if len(tests) > 1 else "".join(tests) or "false"
        if isinstance(values[0], Decimal):
            return f"{field}.{_COMPARISONS[self.test][1]}({_literal(values[0])})"
        return f"{field} {self.test} {_literal(values[0])}"


def limit(
    path: Path, test: Literal["<=", ">="], value: Quantity, optional: frozenset[Path] = frozenset()
) -> Condition:
    """Cedar writes a decimal to four places, so a longer one is rounded to allow less."""
    if isinstance(value, Decimal):
        value = value.quantize(_LAST_PLACE, ROUND_FLOOR if test == "<=" else ROUND_CEILING)
    return Condition(path, test, (value,), optional)


def has_literal(value: Value) -> bool:
    if isinstance(value, frozenset):
        return all(map(has_literal, value))
    if isinstance(value, Decimal):
        return value == value.quantize(_LAST_PLACE)
    return not isinstance(value, Mark)


def fields_of(record: dict[str, Any], under: Path = ()) -> Fields:
    """Everything in a Cedar context, by its path."""
    fields: Fields = {}
    for key, given in record.items():
        fields[(*under, key)] = value = _value(key, given)
        if value is Mark.RECORD:
            fields |= fields_of(given, (*under, key))
    return fields


def _value(key: str, given: Any) -> Value:
    match given:
        case {"__extn": {"fn": "decimal", "arg": str(digits)}}:
            return Decimal(digits) if abs(Decimal(digits)) <= _LARGEST_DECIMAL else Mark.OPAQUE
        case {"__extn": {"fn": "datetime", "arg": str(text)}} if exact := in_cedars_syntax(text):
            return Date(exact)
        case {"__extn": _} | {"__entity": _}:
            return Mark.OPAQUE
        case dict():
            return Mark.RECORD
        case int() | str():
            return given
        case float():
            raise ValueError(f"{key!r} is a float; give the context as Cedar saw it, in decimals")
        case list() | tuple():
            items = [_value(key, each) for each in given]
            plain = [each for each in items if isinstance(each, Scalar)]
            return frozenset(plain) if len(plain) == len(items) else Mark.OPAQUE
    return Mark.OPAQUE


def scalars(record: dict[str, Any]) -> Iterator[tuple[Path, Scalar]]:
    return ((path, it) for path, it in fields_of(record).items() if isinstance(it, Scalar))


def as_approved(held_when: str, roles: Iterable[str]) -> str:
    """The holding rule's conditions as they read once these roles, and no others, have approved."""
    return _STRING_OR_APPROVALS.sub(lambda found: _set(roles) if found[1] else found[0], held_when)


def permit(
    rule_id: str, agent: str, tool: str, conditions: Iterable[Condition], kept: str, *first: str
) -> str:
    """`first` are conditions that are already Cedar text."""
    guarded = set(_ALWAYS_PRESENT)
    lines = [*first, *(_guarded(condition, guarded) for condition in conditions)]
    clauses = [
        clause for clause in (" &&\n  ".join(lines), kept.strip()) if clause not in ("", "true")
    ]
    text = (
        f"@id({_literal(rule_id)})\n@unattended\n"
        f"permit (principal == Agent::{_literal(agent)}, "
        f"action == Action::{_literal(tool)}, resource)"
        + "".join(f"\nwhen {{\n  {clause}\n}}" for clause in clauses)
        + ";"
    )
    advice = f"cannot keep the conditions {kept!r}; give one Cedar expression"
    try:
        policies = json.loads(cedarpy.policies_to_json_str(text))["staticPolicies"]
    except ValueError as error:
        raise ValueError(f"{advice} ({error})") from None
    if len(policies) != 1:
        raise ValueError(advice)
    return text


def forbid(rule_id: str, reason: str, agent: str, tool: str, conditions: list[Condition]) -> str:
    """It binds the agent, and not a human who edits the call."""
    guarded = {*_ALWAYS_PRESENT, ("org",)}
    clause = " &&\n  ".join(_guarded(condition, guarded) for condition in conditions)
    return (
        f"@id({_literal(rule_id)})\n@reason({_literal(reason)})\n"
        f"forbid (principal == Agent::{_literal(agent)}, "
        f"action == Action::{_literal(tool)}, resource)\n"
        f"when {{\n  {clause}\n}}\nunless {{ context.edited }};"
    )


def _guarded(condition: Condition, guarded: set[Path]) -> str:
    """A missing attribute is an evaluation error, which would deny a call instead of holding it.

    `guarded` holds the paths that earlier conditions have shown to be there, and gains this one's.
    """
    steps = [step for step in steps_to(condition.path) if step not in guarded]
    if not condition.values and condition.optional.issuperset(steps) and steps:
        return f"!({' && '.join(map(_has, steps))})"
    text = str(condition)
    for step in reversed(steps):
        is_optional = step in condition.optional
        text = (
            f"(if {_has(step)} then {text} else true)" if is_optional else f"{_has(step)} && {text}"
        )
    guarded.update(takewhile(lambda step: step not in condition.optional, steps))
    return text


def steps_to(path: Path) -> list[Path]:
    return [path[: depth + 1] for depth in range(len(path))]


def _has(path: Path) -> str:
    return f"{_access(path[:-1])} has {_name(path[-1])}"


def _literal(value: Value) -> str:
    if isinstance(value, frozenset):
        return _set(sorted(value, key=str))
    if isinstance(value, Decimal):
        return f'decimal("{value:.4f}")'
    if isinstance(value, Date):
        return f'datetime("{value}")'
    if not isinstance(value, str):
        return json.dumps(value)
    quoted = value.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\u{{{ord(c):x}}}" for c in quoted) + '"'


def _set(values: Iterable[Value]) -> str:
    return f"[{', '.join(map(_literal, values))}]"


def _name(key: str) -> str:
    return key if key.isascii() and key.isidentifier() and key not in _RESERVED else _literal(key)


def _access(path: Path) -> str:
    return "context" + "".join(f".{k}" if _name(k) == k else f"[{_name(k)}]" for k in path)
