"""Suggestions for the policy in force: each keeps its holding rule's terms, and validates."""

import json
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches

import cedarpy

from remit.insight.suggest.bounds import Declared, named
from remit.insight.suggest.declared import UNDECLARED, declared_by, is_comparable, takes_undeclared
from remit.insight.suggest.oversight import Withdrawal, withdrawals
from remit.insight.suggest.restrictions import Restriction, restrictions
from remit.insight.suggest.rulings import Ruling
from remit.insight.suggest.suggestions import UNTRUSTED, Obstacle, Search, Suggestion
from remit.policy.cedar.policy import Policy, Question
from remit.policy.control.state import Control
from remit.schemas.errors import RefusalError, RemitError
from remit.schemas.hashing import Json

_APPROVALS = {".": {"left": {"Var": "context"}, "attr": "approvals"}}
_ANY = {"op": "All"}
_IS_FORBID = (
    "It is a forbid, which no permit can lift. Write the hold as a permit that asks for "
    "the approval, or narrow the forbid by hand."
)
_IS_GONE = "The policy in force has no rule of that name."
_IS_OPEN = (
    "{tool} takes arguments that its schema does not name, and no rule can see those. Set "
    "additionalProperties to false, or if any at all are acceptable, run remit suggest "
    f"with: --any '{UNDECLARED}'"
)
_NOT_SWITCHED = (
    "A suggested rule names its tool's version, which deciders of release 0.1.0 cannot read. "
    "First run: remit upgrade"
)


@dataclass(frozen=True, slots=True)
class Advice:
    suggestions: tuple[Suggestion, ...]
    withdrawals: tuple[Withdrawal, ...]
    obstacles: tuple[Obstacle, ...]
    answered: int
    """The calls that humans approved, edited or rejected."""
    restrictions: tuple[Restriction, ...] = ()

    @property
    def to_adopt(self) -> dict[str, Suggestion | Restriction]:
        rules: list[Suggestion | Restriction] = [*self.suggestions, *self.restrictions]
        return {it.id: it for it in rules}


def advise(
    rulings: list[Ruling],
    control: Control,
    min_approvals: int = 10,
    any_value: Collection[str] = (),
) -> Advice:
    rules, manifest = rules_of(control.policy.source), control.manifest
    permits = {name: rule for name, rule in rules.items() if rule["effect"] == "permit"}
    declared = {name: declared_by(tool, manifest) for name, tool in manifest.tools.items()}
    _require_known(any_value, declared.values())
    # An objection counts for ever. An approval counts only while it would still be asked for.
    live = [it for it in rulings if it.tool in manifest.tools]
    objections = [_as_today(it, control) for it in live if it.objectionable]
    approved = [it for it in live if it.verdict == "approved" and not it.objectionable]
    counted = [it for it in approved if _is_current(it, control) and _is_held(it, control)]
    terms = {
        it.rule: held_when(permits[it.rule]) if it.rule in permits else "false"
        for it in counted + objections
    }
    search = Search(terms, min_approvals, any_value, declared)
    found = [
        _checked(it, control, any_value) if isinstance(it, Suggestion) else it
        for it in search.among([it for it in counted if it.rule in permits] + objections)
    ]
    explained = {it.held_by if isinstance(it, Suggestion) else it.rule for it in found}
    asked = counted + [it for it in approved if not _is_current(it, control)]
    for name, count in sorted(Counter(it.rule for it in asked).items()):
        if name not in permits:
            found.append(Obstacle(name, count, _IS_FORBID if name in rules else _IS_GONE))
        elif name not in explained and count >= min_approvals:
            own = [it for it in asked if it.rule == name]
            found.append(Obstacle(name, count, _too_few(own, control, min_approvals, any_value)))
    return Advice(
        tuple(it for it in found if isinstance(it, Suggestion) and it.id not in rules),
        tuple(it for it in withdrawals(rulings) if it.rule in permits),
        tuple(dict.fromkeys(it for it in found if isinstance(it, Obstacle))),
        sum(it.verdict not in ("unattended", "pending") for it in rulings),
        tuple(_restrictions(live, control, min_approvals)),
    )


def _restrictions(live: list[Ruling], control: Control, least: int) -> Iterator[Restriction]:
    """An objection counts only while a human would still be asked, so an adopted rule is spent."""
    counted = (
        it
        for it in live
        if it.verdict not in ("rejected", "edited")
        or (_is_current(it, control) and _is_held(it, control))
    )
    for it in restrictions(counted, least=least):
        with suppress(RefusalError):  # before the switch, Cedar may know its field by another type
            Policy(it.cedar, control.manifest, is_inherited=not control.has_switched)
            yield it


def _require_known(names: Collection[str], tools: Collection[Declared]) -> None:
    known = {UNTRUSTED, UNDECLARED, "spent", "repeats"}
    known.update(named(path) for tool in tools for path in tool.paths)
    for name in sorted(set(names) - known):
        nearest = ", ".join(get_close_matches(name, sorted(known), cutoff=0))
        raise RemitError(f"No tool has the field {name}. The nearest are: {nearest}.")


def _checked(it: Suggestion, control: Control, any_value: Collection[str]) -> Suggestion | Obstacle:
    approvals = it.backtest.let_through
    if not control.has_switched:
        return Obstacle(it.held_by, approvals, _NOT_SWITCHED)
    if takes_undeclared(control.manifest.tools[it.tool]):
        if UNDECLARED not in any_value:
            return Obstacle(it.held_by, approvals, _IS_OPEN.format(tool=it.tool))
        it = replace(it, unbounded=(*it.unbounded, UNDECLARED))
    try:
        Policy(it.cedar, control.manifest)
    except RefusalError as why:
        return Obstacle(it.held_by, approvals, f"Its rule does not fit today's tools: {why.detail}")
    return it


def _too_few(
    approved: list[Ruling], control: Control, least: int, any_value: Collection[str]
) -> str:
    current = [it for it in approved if _is_current(it, control)]
    set_aside = {
        "erased or unreadable": sum(not it.context for it in approved),
        "of another version of the tool": sum(bool(it.context) for it in approved) - len(current),
        f"in untrusted sessions (see --any {UNTRUSTED})": sum(
            it.context[UNTRUSTED] and UNTRUSTED not in any_value for it in current
        ),
        "for a user whose name was not verified": sum(
            bool(it.user) and not it.context.get("user_verified") for it in current
        ),
    }
    counts = ", ".join(f"{count:,} were {how}" for how, count in set_aside.items() if count)
    return (
        f"A rule takes {least} approvals for one agent, tool version and currency, with no "
        f"objection among them.{f' Of these, {counts}.' if counts else ''}"
    )


def _is_current(ruling: Ruling, control: Control) -> bool:
    return ruling.context.get("tool_version") == control.manifest.tools[ruling.tool].spec.version


def _as_today(objection: Ruling, control: Control) -> Ruling:
    """One whose fields the tool no longer has is as good as unreadable."""
    tool, context = control.manifest.tools[objection.tool], objection.context
    if not context or _is_current(objection, control) or is_comparable(context, tool):
        return objection
    return replace(objection, context={})


def _is_held(ruling: Ruling, control: Control) -> bool:
    tool = control.manifest.tools[ruling.tool]
    asked = Question(
        f"agent:{ruling.agent}", tool, ruling.session, ruling.context, now_ms=ruling.time_ms
    )
    return bool(control.policy.judge(asked).roles)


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
