"""Conditions on a call's context, as Python tests and as Cedar text."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Literal

import cedarpy

Path = tuple[str, ...]
Quantity = int | Decimal
Scalar = Quantity | str | bool
Fields = dict[Path, Scalar]

_ALWAYS_PRESENT: tuple[Path, ...] = tuple(
    (name,) for name in ("args", "facts", "session", "spent", "repeats", "untrusted")
)
_RESERVED = {"true", "false", "if", "then", "else", "in", "is", "like", "has"}
_STRING_OR_APPROVALS = re.compile(r'"(?:\\.|[^"\\])*"|//.*|(\bcontext\s*\.\s*approvals\b)')


@dataclass(frozen=True, slots=True)
class Condition:
    path: Path
    test: Literal["<=", ">=", "in"]
    values: tuple[Scalar, ...]

    def holds(self, fields: Fields) -> bool:
        value, limit = fields.get(self.path), self.values[0]
        if type(value) is not type(limit):
            return False
        if self.test != "in" and isinstance(value, Quantity) and isinstance(limit, Quantity):
            return value <= limit if self.test == "<=" else value >= limit
        return value in self.values

    def __str__(self) -> str:
        if self.test == "in" and len(self.values) > 1:
            return f"{_set(self.values)}.contains({_access(self.path)})"
        if self.test != "in" and isinstance(self.values[0], Decimal):
            method = "lessThanOrEqual" if self.test == "<=" else "greaterThanOrEqual"
            return f"{_access(self.path)}.{method}({_literal(self.values[0])})"
        operator = "==" if self.test == "in" else self.test
        return f"{_access(self.path)} {operator} {_literal(self.values[0])}"


def scalars(record: dict[str, Any], under: Path = ()) -> Iterator[tuple[Path, Scalar]]:
    for key, value in record.items():
        match value:
            case {"__extn": {"fn": "decimal", "arg": str(digits)}}:
                yield (*under, key), Decimal(digits)
            case {"__extn": _} | {"__entity": _}:
                pass
            case dict():
                yield from scalars(value, (*under, key))
            case int() | str():
                yield (*under, key), value
            case float():
                raise ValueError(
                    f"{key!r} is a float; give the context as Cedar saw it, in decimals"
                )


def as_approved(held_when: str, roles: Iterable[str]) -> str:
    """The holding rule's conditions as they read once these roles, and no others, have approved."""
    return _STRING_OR_APPROVALS.sub(lambda found: _set(roles) if found[1] else found[0], held_when)


def permit(rule_id: str, tool: str, conditions: Iterable[Condition], kept: str) -> str:
    lines, guarded = [], set(_ALWAYS_PRESENT)
    for condition in conditions:
        # A missing attribute is an evaluation error, which would deny a call instead of holding it.
        paths = (condition.path[: depth + 1] for depth in range(len(condition.path)))
        unguarded = [path for path in paths if path not in guarded]
        guarded.update(unguarded)
        guards = [f"{_access(path[:-1])} has {_name(path[-1])}" for path in unguarded]
        lines.append(" && ".join([*guards, str(condition)]))
    clauses = [
        clause for clause in (" &&\n  ".join(lines), kept.strip()) if clause not in ("", "true")
    ]
    text = (
        f"@id({_literal(rule_id)})\n@unattended\n"
        f"permit (principal, action == Action::{_literal(tool)}, resource)"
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


def _literal(value: Scalar) -> str:
    if isinstance(value, Decimal):
        return f'decimal("{value:.4f}")'
    if not isinstance(value, str):
        return json.dumps(value)
    quoted = value.replace("\\", "\\\\").replace('"', '\\"')
    return '"' + "".join(c if c.isprintable() else f"\\u{{{ord(c):x}}}" for c in quoted) + '"'


def _set(values: Iterable[Scalar]) -> str:
    return f"[{', '.join(map(_literal, values))}]"


def _name(key: str) -> str:
    return key if key.isascii() and key.isidentifier() and key not in _RESERVED else _literal(key)


def _access(path: Path) -> str:
    return "context" + "".join(f".{k}" if _name(k) == k else f"[{_name(k)}]" for k in path)
