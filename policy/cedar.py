"""One version of a Cedar policy, and its answer to a proposed call: go, hold or deny."""

import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import cedarpy
import msgspec

from remit.policy.answers import DEFAULT_DENY, EVALUATION_ERROR, Answer, Rule, Verdict
from remit.policy.contracts import Contract
from remit.policy.manifest import Manifest
from remit.policy.roles import Roles
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.hashing import Json, digest

__all__ = ["EVALUATION_ERROR", "SUPERVISOR", "Policy", "Question", "Verdict", "normalised"]

SUPERVISOR = "supervisor"

MAX_BYTES = 256 * 1024
MAX_NESTING = 64
MAX_OPERATORS = 200

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\]|\\.)*+"?|//[^\r\n]*', re.DOTALL)
_OPERATOR = re.compile(r"&&|\|\||[+*]|[\w)\]]\s*-|\b(?:if|when|unless)\b")
_CONTEXT = {"Var": "context"}


class Question(NamedTuple):
    """`context` is already in Cedar's terms, and lacks only `approvals`."""

    actor: str
    tool: Contract
    session: str
    context: dict[str, Json]
    approvals: tuple[str, ...] = ()


def normalised(source: str) -> str:
    """The text without what editors add to it, so that its hash names only its content."""
    return source.removeprefix("\ufeff").replace("\r\n", "\n").strip() + "\n"


class Policy:
    def __init__(self, source: str, manifest: Manifest) -> None:
        """Parse and validate, or refuse with `invalid_policy`."""
        self.source = normalised(source)
        self.version = digest("remit.policy", self.source)[:8].hex()
        statements = _parse(self.source)
        self._rules = {number: _rule(number, body) for number, body in statements.items()}
        self._roles = Roles(statements)
        self.roles = self._roles.names
        self._reads = set(_context_in(statements))
        self._set = cedarpy.PolicySet.from_str(self.source)
        self._entities = cedarpy.Entities.from_json_str(json.dumps(manifest.cedar_entities()))
        errors = cedarpy.validate_policies(self.source, manifest.cedar_schema()).errors
        found = sorted({self._describe(error) for error in errors})
        require(not found, Refusal.INVALID_POLICY, "; ".join(found[:5]))

    def judge(self, question: Question) -> Verdict:
        answer = self._ask(question, question.approvals)
        if not answer.allowed:
            ask = partial(self._ask, question)
            return self._roles.hold_or_deny(ask, question.approvals, answer)
        rules, work = answer.rules, self._roles.work(answer)
        if question.approvals or not question.tool.needs_a_human:
            return Verdict("go", rules[0].name, work=work)
        for rule in rules:
            if rule.unattended:
                return Verdict("go", rule.name, work=work)
        reason = "It cannot be undone, and the rule that permits it is not marked @unattended."
        return Verdict("hold", rules[0].name, reason, (SUPERVISOR,), work)

    def _ask(self, question: Question, approvals: tuple[str, ...]) -> Answer:
        kind, _, name = question.actor.partition(":")
        context = question.context | {"approvals": approvals}
        if None not in self._reads:  # loading the context is half of what Cedar takes
            context = {
                field: value
                for field, value in context.items()
                if field in self._reads or (value and isinstance(value, dict))  # it may not load
            }
        given = msgspec.json.encode(context).decode()
        request = {
            "principal": {"type": kind.title(), "id": name},
            "action": {"type": "Action", "id": question.tool.spec.name},
            "resource": {"type": "Session", "id": question.session},
            "context": given,
        }
        answer = cedarpy.is_authorized(request, self._set, self._entities)
        if errors := answer.diagnostics.errors:  # Cedar skips a failing forbid, and would allow
            return Answer(False, [Rule(EVALUATION_ERROR, self._named(min(errors)))], given)
        numbers = sorted(answer.diagnostics.reasons, key=lambda number: (len(number), number))
        rules = [self._rules[number] for number in numbers]
        return Answer(answer.allowed, rules or [Rule(DEFAULT_DENY, "No rule permits it.")], given)

    def _describe(self, error: cedarpy.ValidationError) -> str:
        return self._named(error.error or str(error))

    def _named(self, text: str) -> str:
        for number, rule in self._rules.items():
            text = text.replace(f"`{number}`", f"`{rule.name}`")
        return text


def _parse(source: str) -> dict[str, Json]:
    require(len(source.encode()) <= MAX_BYTES, Refusal.INVALID_POLICY, f"over {MAX_BYTES} bytes")
    for rule in _STRING_OR_COMMENT.sub(" ", source).split(";"):
        _require_shallow(rule)
    try:
        parsed = json.loads(cedarpy.policies_to_json_str(source))
    except (ValueError, RecursionError) as error:
        raise RefusalError(Refusal.INVALID_POLICY, f"{error}{_where_broken(source)}") from None
    require(not parsed["templates"], Refusal.INVALID_POLICY, "templates are not supported")
    return dict(parsed["staticPolicies"])


def _where_broken(source: str) -> str:
    """Cedar's errors come with no place, so each rule is parsed alone."""
    blanked = _STRING_OR_COMMENT.sub(lambda found: " " * len(found[0]), source)
    for rule in re.finditer(r"[^;\s][^;]*;?", blanked):
        text = source[rule.start() : rule.end()]
        try:
            cedarpy.policies_to_json_str(text)
        except (ValueError, RecursionError):
            return f", in the rule that begins: {' '.join(text.split())[:60]}"
    return ""


def _require_shallow(rule: str) -> None:
    """Cedar's parser recurses on brackets and chains, and would take the process down."""
    depths = accumulate((each in "([{") - (each in ")]}") for each in rule)
    require(
        max(depths, default=0) <= MAX_NESTING,
        Refusal.INVALID_POLICY,
        f"a rule is nested over {MAX_NESTING} deep",
    )
    require(
        len(_OPERATOR.findall(rule)) <= MAX_OPERATORS
        and rule.count(".") + rule.count("[") <= 5 * MAX_OPERATORS,
        Refusal.INVALID_POLICY,
        f"a rule has over {MAX_OPERATORS} operators; split it, or test membership of a set",
    )


def _rule(number: str, body: Json) -> Rule:
    notes = body.get("annotations", {})
    return Rule(notes.get("id") or number, notes.get("reason") or "", "unattended" in notes)


def _context_in(node: Json) -> Iterator[str | None]:
    """The fields of the context that the policy names, and None if it uses it in any other way."""
    match node:
        case {"left": left, "attr": str(field)} if left == _CONTEXT:
            yield field
        case dict() if node == _CONTEXT:
            yield None
        case dict() | list():
            for child in node.values() if isinstance(node, dict) else node:
                yield from _context_in(child)
