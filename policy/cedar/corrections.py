"""Keeping the meaning of a rule that was written when a field was a String of JSON.

`context.args.amount == "999.50"` is read as `== decimal("999.5")`, and `env == "\\"prod\\""` as
`env == "prod"`. A test that has no such reading fails, which denies each call that gets to it.
"""

import json
import re
from typing import NamedTuple

from remit.policy.cedar.expressions import CONTEXT, path_of
from remit.policy.contracts.cedar_types import BOOLEAN, DECIMAL, LONG, OPAQUE, STRING, Path, type_at
from remit.policy.contracts.normal_form import digits, number_in
from remit.schemas.hashing import Json, canonical

JSON_TEXT = {"type": "JSON"}  # what `first_type_of` did not understand

_STRINGS = {"type": "Set", "element": STRING}
_FAILS = {".": {"left": CONTEXT, "attr": "(this rule is out of date; see: remit doctor)"}}
_FALSE, _QUOTE = {"Value": False}, {"Literal": '"'}
_HELD_DECIMAL = re.compile(r"-?\d{1,14}\.\d{4}")
_TESTS = ("==", "!=", "contains", "containsAll", "containsAny")


class Correction(NamedTuple):
    """`fails` says that the rule denies the calls that get to that test, until it is rewritten."""

    rule: str
    tool: str
    field: str
    now: str
    fails: bool

    def __str__(self) -> str:
        effect = "and the rule is adapted to that"
        if self.fails:
            effect = "so the rule denies every call that it must test"
        field = f"{self.field} of {self.tool}"
        was = f"Rule {self.rule} was written when {field} was text"
        return f"{was}. It is now {self.now}, {effect}."


class Corrector:
    """For one rule and one tool, whose context had the type `first`, and has the type `now`."""

    def __init__(self, first: Json, now: Json) -> None:
        self._first, self._now = first, now
        self.retyped: dict[Path, bool] = {}  # each such field that it read, and whether that fails
        self.has_unquoted = False

    def corrections(self, rule: str, tool: str) -> list[Correction]:
        return [
            Correction(rule, tool, ".".join(path), _called(type_at(self._now, path)), fails)
            for path, fails in self.retyped.items()
        ]

    def corrected(self, node: Json) -> Json:
        match node:
            case {"has": {"left": left}} if path_of(left) is not None:
                return node
            case {"like": {"left": left, "pattern": pattern}} if kind := self._new_type(left):
                return self._noting(self._like(left, kind, pattern), left)
            case {".": _} if path_of(node) is not None:
                return self._noting(_FAILS, node) if self._new_type(node) else node
            case dict() if test := next((each for each in _TESTS if each in node), None):
                sides = node[test].get("left"), node[test].get("right")
                if any(map(self._new_type, sides)):
                    return self._noting(self._test(test, *sides), *sides)
            case list():
                return [self.corrected(child) for child in node]
        if isinstance(node, dict):
            return {key: self.corrected(child) for key, child in node.items()}
        return node

    def _type(self, node: Json) -> Json:
        return type_at(self._now, path) if (path := path_of(node)) else None

    def _new_type(self, node: Json) -> Json:
        """The type of a field whose type has changed, and otherwise None."""
        first = type_at(self._first, path) if (path := path_of(node)) else None
        return None if first in (None, now := self._type(node)) else now or OPAQUE

    def _noting(self, result: Json, *nodes: Json) -> Json:
        for path in (path_of(node) or () for node in nodes if self._new_type(node)):
            self.retyped[path] = self.retyped.get(path, False) or result is _FAILS
        return result

    def _test(self, test: str, left: Json, right: Json) -> Json:
        ours, theirs = self._type(left), self._type(right)
        if ours and theirs:
            wanted = ours.get("element") if test == "contains" else ours
            return _both(test, left, right) if theirs == wanted else _FAILS
        field, other = (left, right) if ours else (right, left)
        if (texts := _texts_in(other)) is None:
            return _FAILS
        if (ours or theirs) in (STRING, _STRINGS):
            plain = [{"Value": self._unquoted(text)} for text in texts]
            other = {"Set": plain} if "Set" in other else plain[0]
            return _both(test, field, other) if ours else _both(test, other, field)
        if test in ("==", "!=") or (test == "contains" and theirs):
            equal = _either([_equals(field, ours or theirs, text) for text in texts])
            return {"!": {"arg": equal}} if test == "!=" and equal is not _FAILS else equal
        return _FAILS

    def _like(self, field: Json, kind: Json, pattern: list[Json]) -> Json:
        if kind == OPAQUE:
            return _either([_like(field, pattern), _like(field, [_QUOTE, *pattern, _QUOTE])])
        if kind != STRING:
            return _FAILS
        parts: list[Json] = []
        for part in pattern:
            parts += [part] if part == "Wildcard" else [{"Literal": c} for c in part["Literal"]]
        inner = parts[parts[:1] == [_QUOTE] : -1 if parts[-1:] == [_QUOTE] else None]
        self.has_unquoted |= inner != parts
        return _FAILS if _QUOTE in inner else {"like": {"left": field, "pattern": inner}}

    def _unquoted(self, text: str) -> str:
        self.has_unquoted |= (plain := _without_quotes(text)) != text
        return plain


def _equals(field: Json, kind: Json, text: str) -> Json:
    plain = _without_quotes(text)
    number = number_in(plain)
    if kind == DECIMAL and number is not None and _HELD_DECIMAL.fullmatch(digits(number, 4)):
        return _both("==", field, {"decimal": [{"Value": digits(number, 4)}]})
    if kind == LONG and re.fullmatch(r"-?[0-9]{1,18}", plain):
        return _both("==", field, {"Value": int(plain)})
    if kind == BOOLEAN and plain in ("true", "false"):
        return _both("==", field, {"Value": plain == "true"})
    if kind == OPAQUE:  # of a list that holds the text, nobody can say what the author meant
        quoted = canonical(plain).decode()
        holds_it = _like(field, [{"Literal": "["}, "Wildcard", {"Literal": quoted}, "Wildcard"])
        equal = _either([_like(field, [{"Literal": each}]) for each in (text, quoted)])
        return {"if-then-else": {"if": holds_it, "then": _FAILS, "else": equal}}
    return _FAILS


def _texts_in(node: Json) -> list[str] | None:
    """The strings of a literal, or of a set of literals."""
    texts = [each.get("Value") for each in node.get("Set", [node])]
    return texts if all(isinstance(text, str) for text in texts) else None


def _without_quotes(text: str) -> str:
    try:
        return plain if isinstance(plain := json.loads(text), str) else text
    except (ValueError, RecursionError):
        return text


def _both(test: str, left: Json, right: Json) -> Json:
    return {test: {"left": left, "right": right}}


def _either(tests: list[Json]) -> Json:
    """As a set, since a long chain of `||` would nest too deep for Cedar."""
    if any(test is _FAILS for test in tests):
        return _FAILS
    return _both("contains", {"Set": tests}, {"Value": True}) if tests else _FALSE


def _like(field: Json, pattern: list[Json]) -> Json:
    return {"like": {"left": {".": {"left": field, "attr": "json"}}, "pattern": pattern}}


def _called(kind: Json) -> str:
    if kind in (OPAQUE, None):
        return "a value that Cedar has no type for"
    return f"a {kind.get('name', kind['type'])}"
