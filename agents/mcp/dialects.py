"""Input schemas as servers really write them, in the one dialect that a decider checks against.

MCP asks for JSON Schema 2020-12. Many servers pass on an older draft or OpenAPI without saying so.
Each rewrite here keeps what its author meant.
"""

import re

from remit.policy.contracts.validation import Validator
from remit.schemas.hashing import Json

_HOLD_A_SCHEMA = frozenset(
    {"items", "prefixItems", "additionalItems", "contains", "additionalProperties"}
    | {"propertyNames", "unevaluatedItems", "unevaluatedProperties"}
    | {"allOf", "anyOf", "oneOf", "not", "if", "then", "else"}
)
_HOLD_NAMED_SCHEMAS = frozenset(
    {"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
)
_BRACKETS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]")
_IN_BRACKETS = re.compile(r"\\[pP]\{\w+\}|\\.|.", re.DOTALL)
_A_CLASS = re.compile(r"\\[wWdDsSpP].*")


def checkable(schema: Json) -> Json:
    """The schema itself if it compiles, since a tool's version depends on it."""
    try:
        Validator("", schema)
    except ValueError:
        return _modern(schema)
    return schema


def _modern(schema: Json) -> Json:
    if isinstance(schema, list):
        return list(map(_modern, schema))
    if not isinstance(schema, dict):
        return schema
    node = {
        key: it
        for key, it in schema.items()
        if key != "$schema" and (it is not None or key in ("const", "default"))
    }
    _bounds(node)
    _required(node)
    if isinstance(node.get("items"), list):
        node["prefixItems"], node["items"] = node["items"], node.pop("additionalItems", True)
    if node.pop("nullable", None) is True and isinstance(node.get("type"), str):
        node["type"] = list(dict.fromkeys([node["type"], "null"]))
    if isinstance(node.get("pattern"), str):
        node["pattern"] = _pattern(node["pattern"])
    if isinstance(node.get("patternProperties"), dict):
        node["patternProperties"] = {_pattern(k): v for k, v in node["patternProperties"].items()}
    for key, member in node.items():
        if key in _HOLD_A_SCHEMA:
            node[key] = _modern(member)
        elif key in _HOLD_NAMED_SCHEMAS and isinstance(member, dict):
            node[key] = {name: _modern(each) for name, each in member.items()}
    return node


def _bounds(node: Json) -> None:
    """Draft 4 says with a flag that the bound beside it is exclusive."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool) and node.pop(flag) and bound in node:
            node[flag] = node.pop(bound)


def _required(node: Json) -> None:
    """Draft 3 marks each required property, where later drafts list them."""
    if isinstance(node.get("required"), bool):
        del node["required"]
    listed, members = node.get("required", []), node.get("properties", {})
    if isinstance(listed, list) and isinstance(members, dict):
        marked = (
            k for k, v in members.items() if isinstance(v, dict) and v.get("required") is True
        )
        if names := [*map(str, listed), *marked]:
            node["required"] = list(dict.fromkeys(names))


def _pattern(pattern: str) -> str:
    r"""JavaScript reads a hyphen beside a class, as in `[\w-.]`, as itself and not as a range."""

    def escaped(match: re.Match[str]) -> str:
        parts = _IN_BRACKETS.findall(match[0])
        for at in range(1, len(parts) - 1):
            if parts[at] == "-" and any(map(_A_CLASS.fullmatch, (parts[at - 1], parts[at + 1]))):
                parts[at] = r"\-"
        return "".join(parts)

    return _BRACKETS.sub(escaped, pattern)
