"""Finding the rules that trust `context.user` where it is only the agent's word.

Each rule's conditions are worked out as far as they go for a name that is not verified. If what
is left still depends on the name, an agent can steer the rule by saying another.
"""

import json
from enum import Enum, auto

import cedarpy

from remit.policy.cedar.policy import Policy
from remit.schemas.hashing import Json

_USER = {".": {"left": {"Var": "context"}, "attr": "user"}}
_VERIFIED = {".": {"left": {"Var": "context"}, "attr": "user_verified"}}
_NOBODY = {"Value": ""}


class _Open(Enum):
    """An expression that is neither true nor false yet, by what it waits for."""

    THE_NAME = auto()
    SOMETHING_ELSE = auto()


_Worth = bool | _Open


def warnings(policy: Policy) -> list[str]:
    rules = json.loads(cedarpy.policies_to_json_str(policy.source))["staticPolicies"]
    return [
        f"Rule {rule.get('annotations', {}).get('id') or number} trusts context.user, which any "
        "agent can set to any name. Have it require context.user_verified too."
        for number, rule in rules.items()
        if _applies(rule) is _Open.THE_NAME
    ]


def _applies(rule: Json) -> _Worth:
    denies = rule["effect"] == "forbid"
    clauses = (
        each["body"] if each["kind"] == "when" else {"!": {"arg": each["body"]}}
        for each in rule["conditions"]
    )
    return _joined([_worth(clause, denies) for clause in clauses], settled_by=False)


def _worth(node: Json, denies: bool) -> _Worth:
    """`denies` is the answer that would count against the call."""
    match node:
        case {"Value": bool(value)}:
            return value
        case _ if node == _VERIFIED:
            return False
        case {"!": {"arg": arg}}:
            return _negated(_worth(arg, not denies))
        case {"!=": sides}:
            return _negated(_worth({"==": sides}, not denies))
        case {"&&": sides} | {"||": sides}:
            worths = [_worth(side, denies) for side in sides.values()]
            return _joined(worths, settled_by="||" in node)
        case {"if-then-else": parts} if isinstance(holds := _worth(parts["if"], denies), bool):
            return _worth(parts["then" if holds else "else"], denies)
        case {"==": sides} if _USER in sides.values() and _NOBODY in sides.values() and not denies:
            return False  # to hold it against a call that it names anyone trusts no name
        case {"==": sides} if _VERIFIED in sides.values():
            left, right = (_worth(side, denies) for side in sides.values())
            if isinstance(left, bool) and isinstance(right, bool):
                return left == right
    return _Open.THE_NAME if _names_user(node) else _Open.SOMETHING_ELSE


def _negated(worth: _Worth) -> _Worth:
    return not worth if isinstance(worth, bool) else worth


def _joined(worths: list[_Worth], *, settled_by: bool) -> _Worth:
    strongest = (settled_by, _Open.THE_NAME, _Open.SOMETHING_ELSE)
    return next((each for each in strongest if each in worths), not settled_by)


def _names_user(node: Json) -> bool:
    children = node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()
    return node == _USER or any(map(_names_user, children))
