"""Suggestions for the policy in force: each keeps its holding rule's terms, and validates."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cedarpy

from remit.insight.suggest.oversight import Withdrawal, withdrawals
from remit.insight.suggest.rulings import Ruling
from remit.insight.suggest.suggestions import Suggestion, suggest
from remit.policy.cedar import Policy, Question
from remit.policy.control import Control
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import Json

_MINED = ("args", "facts", "session", "spent", "repeats", "untrusted")
_APPROVALS = {".": {"left": {"Var": "context"}, "attr": "approvals"}}
_ANY = {"op": "All"}


@dataclass(frozen=True, slots=True)
class Obstacle:
    """Why the approvals asked for by one rule earn no suggestion."""

    rule: str
    approvals: int
    reason: str


@dataclass(frozen=True, slots=True)
class Advice:
    suggestions: tuple[Suggestion, ...]
    withdrawals: tuple[Withdrawal, ...]
    obstacles: tuple[Obstacle, ...]
    answered: int
    """The calls that humans approved, edited or rejected."""


def advise(rulings: list[Ruling], control: Control, min_approvals: int = 10) -> Advice:
    rules = rules_of(control.policy.source)
    # An objection counts for ever. An approval counts only while it would still be asked for.
    cases = [
        replace(it, context={name: it.context[name] for name in _MINED})
        for it in rulings
        if it.context and (it.objectionable or (it.verdict == "approved" and _is_held(it, control)))
    ]
    permits = {name: rule for name, rule in rules.items() if rule["effect"] == "permit"}
    terms = {
        it.rule: held_when(permits[it.rule]) if it.rule in permits else "false" for it in cases
    }
    approvals = Counter(it.rule for it in cases if it.verdict == "approved")
    obstacles = [
        Obstacle(
            name,
            count,
            "It is a forbid, which no permit can lift. Write the hold as a permit that asks for "
            "the approval, or narrow the forbid by hand."
            if name in rules
            else "The policy in force has no rule of that name.",
        )
        for name, count in sorted(approvals.items())
        if name not in permits
    ]
    valid = []
    for found in suggest(cases, terms, min_approvals=min_approvals):
        if found.held_by in permits and found.id not in rules:
            try:
                Policy(found.cedar, control.manifest)
                valid.append(found)
            except RefusalError as why:
                reason = f"Its rule does not fit today's tools: {why.detail}"
                obstacles.append(Obstacle(found.held_by, found.backtest.let_through, reason))
    return Advice(
        tuple(valid),
        tuple(it for it in withdrawals(rulings) if it.rule in permits),
        tuple(obstacles),
        sum(it.verdict not in ("unattended", "pending") for it in rulings),
    )


def _is_held(ruling: Ruling, control: Control) -> bool:
    if tool := control.manifest.tools.get(ruling.tool):
        asked = Question(f"agent:{ruling.agent}", tool, ruling.session, ruling.context)
        return control.policy.judge(asked).effect == "hold"
    return False


def rules_of(source: str) -> dict[str, Json]:
    """Each rule as Cedar's JSON, under the name that decisions give it."""
    parsed = json.loads(cedarpy.policies_to_json_str(source))["staticPolicies"]
    return {
        rule.get("annotations", {}).get("id") or number: rule for number, rule in parsed.items()
    }


def held_when(permit: Json) -> str:
    """All that a permit demands apart from its action and its approvals, as one expression."""
    demands = [*_scope("principal", permit["principal"]), *_scope("resource", permit["resource"])]
    for clause in permit["conditions"]:
        body = clause["body"]
        demands += _conjuncts(body) if clause["kind"] == "when" else [{"!": {"arg": body}}]
    kept = (it for it in demands if it.get("contains", {}).get("left") != _APPROVALS)
    return " &&\n  ".join(f"({_text(demand)})" for demand in kept) or "true"


def _scope(variable: str, scope: Json) -> Iterator[Json]:
    left = {"Var": variable}
    if scope["op"] == "is":
        yield {"is": {"left": left, "entity_type": scope["entity_type"]}}
        scope = scope["in"] | {"op": "in"} if "in" in scope else _ANY
    if scope != _ANY:
        yield {scope["op"]: {"left": left, "right": {"Value": {"__entity": scope["entity"]}}}}


def _conjuncts(expression: Json) -> list[Json]:
    if both := expression.get("&&"):
        return _conjuncts(both["left"]) + _conjuncts(both["right"])
    return [expression]


def _text(expression: Json) -> str:
    rule = dict.fromkeys(("principal", "action", "resource"), _ANY)
    whole = rule | {"effect": "permit", "conditions": [{"kind": "when", "body": expression}]}
    policies = {"staticPolicies": {"it": whole}, "templates": {}, "templateLinks": []}
    text = cedarpy.policies_from_json_str(json.dumps(policies))
    return text.partition("{")[2].rpartition("}")[0].strip()
