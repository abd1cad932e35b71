"""When the kernel lets a call go, as a formula. It follows `Policy.judge` and `pipeline`."""

import json
from collections.abc import Iterator
from typing import NamedTuple

import cedarpy

from remit.apps.prove.calls import AnyCall
from remit.apps.prove.expressions import Evaluator, Outcome
from remit.apps.prove.terms import NotProved, Term, all_of, any_of, literal, negated, same, within
from remit.apps.prove.values import Member, as_scalar, text
from remit.policy.cedar.expressions import is_about, paths_in
from remit.policy.cedar.policy import SUPERVISOR, Policy
from remit.policy.cedar.roles import counted, roles_in
from remit.policy.contracts.cedar_types import type_at
from remit.policy.contracts.contract import Contract
from remit.policy.contracts.currencies import is_code
from remit.policy.control.state import Control
from remit.schemas.hashing import MAX_INTEGER, Json


class Rule(NamedTuple):
    name: str
    body: Json

    @property
    def permits(self) -> bool:
        return bool(self.body["effect"] == "permit")

    @property
    def waits(self) -> bool:
        return "wait" in self.body.get("annotations", {})


def rules_of(policy: Policy) -> list[Rule]:
    parsed = json.loads(cedarpy.policies_to_json_str(policy.source))["staticPolicies"]
    return [
        Rule(it.get("annotations", {}).get("id") or number, it) for number, it in parsed.items()
    ]


def outcome_of(rule: Rule, call: AnyCall, tool: Contract, given: Member | None = None) -> Outcome:
    call.name_roles({SUPERVISOR, *roles_in(rule.body)})
    try:
        return Evaluator(call.sets, call.variables, tool.groups, given).outcome(rule.body)
    except NotProved as why:
        raise NotProved(f"in rule {rule.name}, {why}") from None


class Judging:
    """One policy, and one tool's limits. A rule marked `@wait` stops a call as any forbid does."""

    def __init__(self, call: AnyCall, control: Control, rules: list[Rule]) -> None:
        self._call, self._control = call, control
        self._tool = tool = control.manifest.tools[call.tool.spec.name]
        self.rules = [rule for rule in rules if is_about(rule.body, tool)]
        self._require_todays_types()
        self._require_counted(rules)
        self.outcomes = [outcome_of(rule, call, tool) for rule in self.rules]
        self.fails = any_of(*(outcome.fails for outcome in self.outcomes))
        self.is_admitted = all_of(negated(self.fails), *self._demands())
        self.goes = self.goes_without(None)

    def goes_without(self, left_out: Rule | None) -> Term:
        pairs = zip(self.rules, self.outcomes, strict=True)
        kept = [(rule, outcome.matches) for rule, outcome in pairs if rule is not left_out]
        permits = [(rule.body.get("annotations", {}), it) for rule, it in kept if rule.permits]
        forbidden = any_of(*(it for rule, it in kept if not rule.permits))
        goes = all_of(self.is_admitted, negated(forbidden), any_of(*(it for _, it in permits)))
        if not self._tool.needs_a_human(by_agent=self._call.by_agent):
            return goes
        waived = (it for notes, it in permits if "unattended" in notes)
        return all_of(goes, any_of(self._call.is_approved, *waived))

    def _demands(self) -> Iterator[Term]:
        """What the kernel asks of a call, whatever the rules say."""
        call, spec = self._call, self._tool.spec
        if spec.cost:
            yield self._counts_up_to(spec.cost, MAX_INTEGER)
        for limit in spec.limits:
            has_room = literal(limit.maximum > 0)
            yield self._counts_up_to(limit.sum, limit.maximum) if limit.sum else has_room
        for kept in self._control.pasts.kept.values():
            if kept.spec.sum and call.enters(kept.spec):
                yield within(0, as_scalar(call.field(kept.spec.sum).value).term, MAX_INTEGER)
        if spec.name in self._control.policy.tools_forecast:
            yield any_of(call.has_forecast, call.is_approved)
        for past in spec.past:
            known = call.context.record("past").record(past.name).scalar("known").term
            if ("past", past.name, "known") not in self._control.policy.paths:
                yield any_of(known, call.approvals.has(text(SUPERVISOR)))

    def _counts_up_to(self, path: str, most: int) -> Term:
        call, code = self._call, self._tool.declared_currency(path)
        count = call.count_of(path)
        is_whole = all_of(call.field(path).present, call.is_whole(path))
        if code and not is_code(code):  # its currency varies, and so does the limit that counts it
            beside = call.field("facts." * path.startswith("facts.") + code["field"])
            codes = (text(it.currency).term for it in self._tool.spec.limits if it.sum == path)
            call.problem.wish(any_of(*(same(as_scalar(beside.value).term, it) for it in codes)))
            return all_of(is_whole, f"(>= {count} 0)")
        return all_of(is_whole, within(0, count, min(most, MAX_INTEGER)))

    def _require_counted(self, rules: list[Rule]) -> None:
        """Cedar is shown "2 of manager" only if a rule that does not wait names it."""
        for rule in (it for it in self.rules if it.waits):
            for role in (it for it in roles_in(rule.body) if counted(it)[0] != it):
                if not any(role in roles_in(it.body) for it in rules if not it.waits):
                    raise NotProved(f'only a rule marked @wait names "{role}", so it is never seen')

    def _require_todays_types(self) -> None:
        policy, types = self._control.policy, self._control.manifest.types_of(self._tool)
        if not policy.is_inherited:
            return
        read = (type_at(types, path) for rule in self.rules for path in paths_in(rule.body))
        is_corrected = any(it.tool == self._tool.spec.name for it in policy.corrections)
        if is_corrected or any('"datetime"' in json.dumps(kind) for kind in read):
            raise NotProved("its rules are read with the types of release 0.1.0; edit the policy")
