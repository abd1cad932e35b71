"""Which approvals would get a call past a policy that does not permit it yet.

Only Cedar can say whether a set of roles is enough, and eight roles make 255 sets. Most policies
never punish an approval, and for those a few questions rule most of the sets out.

A set may repeat a role. Cedar sees its second approval as "2 of ROLE", and so on.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import combinations

from remit.policy.cedar.answers import DEFAULT_DENY, EVALUATION_ERROR, Answer, Judgement
from remit.schemas.errors import Refusal, require
from remit.schemas.hashing import Json

MAX_ROLES = 8
MAX_SEARCH_WORK = 2_000_000

_COUNTED = re.compile(r"([1-9]) of (.+)")
_CONTEXT = {"Var": "context"}
_APPROVALS = {".": {"left": _CONTEXT, "attr": "approvals"}}
_TOO_COSTLY = "What the policy reads of it is too large to work out who may approve it."

Ask = Callable[[tuple[str, ...]], Answer]


class _TooCostly(Exception):
    pass


class Roles:
    """The roles that a policy's parsed rules name."""

    def __init__(self, statements: dict[str, Json]) -> None:
        self._most = Counter[str]()  # approvals in each role that a rule could tell apart
        self._counted: dict[str, tuple[str, int]] = {}
        for text in roles_in(statements):
            if _COUNTED.fullmatch(text):
                self._counted[text] = counted(text)
            self._most |= Counter(dict([counted(text)]))
        self.names = tuple(sorted(self._most))
        self._counts = self._most.total() > len(self.names)
        why = f"over {MAX_ROLES} roles" + ', where "2 of" a role counts as two' * self._counts
        require(self._most.total() <= MAX_ROLES, Refusal.INVALID_POLICY, why)
        self._approvals_only_help = all(map(_welcomes_approvals, statements.values()))
        self._rules_work = 80 + len(json.dumps(statements)) // 150

    def as_cedar_sees(self, given: tuple[str, ...]) -> tuple[str, ...]:
        reached = (text for text, (role, n) in self._counted.items() if given.count(role) >= n)
        return (*given, *reached)

    def work(self, answer: Answer) -> int:
        """Roughly the microseconds that Cedar took, most of them to load values and records."""
        text = answer.context
        return self._rules_work + len(text) // 50 + 2 * text.count(",") + 10 * text.count("{")

    def hold_or_deny(self, ask: Ask, given: tuple[str, ...], refusal: Answer) -> Judgement:
        """Hold the call for the roles in the smallest sets of approvals that would permit it."""
        answers: dict[tuple[str, ...], Answer] = {(): refusal}
        each = self.work(refusal)

        def with_more(extra: tuple[str, ...]) -> Answer:
            if extra not in answers:
                if len(answers) > 1 and len(answers) * each > MAX_SEARCH_WORK:
                    raise _TooCostly
                answers[extra] = ask(given + extra)
            return answers[extra]

        missing = tuple(sorted((self._most - Counter(given)).elements()))
        try:
            enough = self._smallest_sets(with_more, missing)
            if not enough:
                rule = with_more(missing).rules[0]  # the one that no approval would lift
            elif (rule := refusal.rules[0]).name == DEFAULT_DENY:
                rule = with_more(enough[0]).rules[0]
        except _TooCostly:
            return Judgement("deny", EVALUATION_ERROR, _TOO_COSTLY, work=len(answers) * each)
        roles = tuple(sorted({role for extra in enough for role in extra}))
        work, sets = len(answers) * each, tuple(enough) if any(it[1:] for it in enough) else ()
        return Judgement("hold" if enough else "deny", rule.name, rule.reason, roles, work, sets)

    def _smallest_sets(self, ask: Ask, missing: tuple[str, ...]) -> list[tuple[str, ...]]:
        """If a policy counts, larger sets too, unless they hold a smaller: a boss, or 2 leads."""

        def is_hopeless(extra: tuple[str, ...]) -> bool:
            """Whether no part of this set can be enough. An error says nothing of its parts."""
            if not self._approvals_only_help:
                return False
            answer = ask(extra)
            return not answer.allowed and answer.rules[0].name != EVALUATION_ERROR

        if is_hopeless(missing):
            return []
        needed: set[str] = set()
        enough: list[tuple[str, ...]] = []
        for size in range(1, len(missing) + 1):
            if size == 2:  # one approval is the usual case, and it was not enough
                needed = {role for role in missing if is_hopeless(_without(missing, role))}
            for extra in dict.fromkeys(combinations(missing, size)):
                is_least = not any(Counter(it) <= Counter(extra) for it in enough)
                if needed.issubset(extra) and is_least and ask(extra).allowed:
                    enough.append(extra)
            if enough and not self._counts:
                break
        return enough


def counted(approval: str) -> tuple[str, int]:
    """The role and the number in "2 of manager", or in "manager"."""
    found = _COUNTED.fullmatch(approval)
    return (found[2], int(found[1])) if found else (approval, 1)


def _without(roles: tuple[str, ...], role: str) -> tuple[str, ...]:
    return tuple(other for other in roles if other != role)


def _welcomes_approvals(rule: Json) -> bool:
    """Whether one more approval can never turn this rule against a call."""
    return all(
        _moves_only(each["body"], (rule["effect"] == "permit") == (each["kind"] == "when"))
        for each in rule["conditions"]
    )


def _moves_only(node: Json, towards: bool) -> bool:
    """Whether one more approval can change this condition only to `towards`."""
    match node:
        case {"&&": both} | {"||": both}:
            return _moves_only(both["left"], towards) and _moves_only(both["right"], towards)
        case {"!": {"arg": inner}}:
            return _moves_only(inner, not towards)
        case {"if-then-else": choice} if not _sees_approvals(choice["if"]):
            return _moves_only(choice["then"], towards) and _moves_only(choice["else"], towards)
        case {"contains": test} | {"containsAll": test} | {"containsAny": test}:
            if test["left"] == _APPROVALS and not _sees_approvals(test["right"]):
                return towards
        case {"isEmpty": {"arg": inner}} if inner == _APPROVALS:
            return not towards
    return not _sees_approvals(node)


def _sees_approvals(node: Json) -> bool:
    match node:
        case {"left": left, "attr": str(field)} if left == _CONTEXT:
            return field == "approvals"
        case dict():
            return node == _CONTEXT or any(map(_sees_approvals, node.values()))
    return isinstance(node, list) and any(map(_sees_approvals, node))


def roles_in(node: Json, inside: bool = False) -> Iterator[str]:
    """The strings that the policy looks for in `context.approvals`."""
    if isinstance(node, dict):
        if inside and isinstance(node.get("Value"), str):
            yield node["Value"]
        inside = inside or _APPROVALS in (node.get("left"), node.get("right"))
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from roles_in(child, inside)
