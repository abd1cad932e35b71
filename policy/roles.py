"""Which approvals would get a call past a policy that does not permit it yet."""

from collections.abc import Callable, Iterator
from itertools import combinations

from remit.policy.answers import DEFAULT_DENY, Answer, Verdict
from remit.schemas.errors import Refusal, require
from remit.schemas.hashing import Json

MAX_ROLES = 8  # finding the roles that a call needs tries their subsets

_APPROVALS = {".": {"left": {"Var": "context"}, "attr": "approvals"}}


class Roles:
    """The roles that a policy's parsed rules name."""

    def __init__(self, statements: dict[str, Json]) -> None:
        self.names = tuple(sorted(set(_roles_in(statements))))
        require(len(self.names) <= MAX_ROLES, Refusal.INVALID_POLICY, f"over {MAX_ROLES} roles")

    def work(self, answer: Answer) -> int:
        return len(answer.context)

    def hold_or_deny(
        self, ask: Callable[[tuple[str, ...]], Answer], given: tuple[str, ...], refusal: Answer
    ) -> Verdict:
        """Look for the smallest sets of further approvals that would permit the call."""
        barrier = refusal.rules[0]
        missing = [role for role in self.names if role not in given]
        for size in range(1, len(missing) + 1):
            enough = [
                (extra, answer.rules[0])
                for extra in combinations(missing, size)
                if (answer := ask(given + extra)).allowed
            ]
            if enough:
                rule = enough[0][1] if barrier.name == DEFAULT_DENY else barrier
                roles = tuple(sorted({role for extra, _ in enough for role in extra}))
                return Verdict("hold", rule.name, rule.reason, roles)
        if missing:  # name the rule that no approval would lift
            barrier = ask((*given, *missing)).rules[0]
        return Verdict("deny", barrier.name, barrier.reason)


def _roles_in(node: Json, inside: bool = False) -> Iterator[str]:
    """The strings that the policy looks for in `context.approvals`."""
    if isinstance(node, dict):
        if inside and isinstance(node.get("Value"), str):
            yield node["Value"]
        inside = inside or _APPROVALS in (node.get("left"), node.get("right"))
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _roles_in(child, inside)
