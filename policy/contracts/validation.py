"""Checking a value against a JSON Schema, in a time that the value's sender cannot stretch.

The library takes linear time, `uniqueItems` and recursive schemas included, but for two things:
explaining why a nested value fits no branch of a union, and searching with a pattern that has to
backtrack.
"""

from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import jsonschema_rs

from remit.schemas.errors import Refusal, require
from remit.schemas.hashing import Json

MAX_SEARCHED_CHARS = 10_000  # in one string; shorter ones count by the square of their length
MAX_EXPLAINED_DEPTH = 5  # each level multiplies the work by the number of branches

_BACKTRACKING = jsonschema_rs.FancyRegexOptions(backtrack_limit=100_000)
_searched = ContextVar[int]("searched")


class Validator:
    def __init__(self, name: str, schema: Json, *, checks_formats: bool = False) -> None:
        self._name = name
        is_slow = any(map(_takes_quadratic_time, _patterns_in(schema)))
        keywords = {"pattern": _Counted} if is_slow else None
        formats = checks_formats or None  # None leaves it to the schema's draft
        self._validator = _compiled(schema, keywords=keywords, validate_formats=formats)
        self._may_recurse = _may_recurse(schema)

    def validate(self, value: Json) -> None:
        """Raise the library's error, or refuse the value if that would take too long."""
        _searched.set(0)
        is_valid = self._validator.is_valid(value)
        require(
            _searched.get() <= MAX_SEARCHED_CHARS**2,
            Refusal.INVALID_ARGUMENTS,
            f"{self._name}: there is too much text to search with a pattern that looks around "
            "or back; shorten the text, or begin the pattern with ^",
        )
        if not is_valid:
            require(
                not self._may_recurse or _depth(value) <= MAX_EXPLAINED_DEPTH,
                Refusal.INVALID_ARGUMENTS,
                f"{self._name}: it does not fit the schema, and is nested too deep to say where",
            )
            _searched.set(0)
            self._validator.validate(value)


class _Counted:
    """The `pattern` keyword, which stops searching once a value has had its share."""

    def __init__(self, _parent: Json, pattern: str, _path: object) -> None:
        self._pattern, self._is_slow = pattern, _takes_quadratic_time(pattern)
        self._validator = _compiled({"pattern": pattern})

    def validate(self, value: Json) -> None:
        if self._is_slow and isinstance(value, str):
            _searched.set(_searched.get() + len(value) ** 2)
        if _searched.get() > MAX_SEARCHED_CHARS**2 or not self._validator.is_valid(value):
            raise ValueError(f'the value does not match "{self._pattern}"')


def _compiled(schema: Json, **options: Any) -> jsonschema_rs.Validator:
    mask = "the value"  # a refusal is logged in the clear
    return jsonschema_rs.validator_for(
        schema, offline=True, mask=mask, pattern_options=_BACKTRACKING, **options
    )


def _takes_quadratic_time(pattern: str) -> bool:
    """Whether only the backtracking engine runs it, and tries it at every place in the text."""
    if pattern.startswith("^"):
        return False
    try:
        linear = jsonschema_rs.RegexOptions()
        jsonschema_rs.validator_for({"pattern": pattern}, pattern_options=linear)
    except jsonschema_rs.ValidationError:
        return True
    return False


def _may_recurse(schema: Json) -> bool:
    """Whether it has unions, and references by which a value could go round them."""
    keys = {key for key, _ in _members(schema)}
    return bool(keys & {"anyOf", "oneOf"} and keys & {"$ref", "$dynamicRef", "$recursiveRef"})


def _patterns_in(schema: Json) -> Iterator[str]:
    return (it for key, it in _members(schema) if key == "pattern" and isinstance(it, str))


def _members(node: Json) -> Iterator[tuple[object, Json]]:
    if isinstance(node, dict | list):
        for key, member in node.items() if isinstance(node, dict) else enumerate(node):
            yield key, member
            yield from _members(member)


def _depth(value: Json) -> int:
    if not isinstance(value, dict | list):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
