"""Whether a policy keeps the app's promises. Each is proved, broken by a call, or not proved."""

import json
from dataclasses import dataclass
from typing import Literal

from remit.apps.prove.judging import Rule, outcome_of, rules_of
from remit.apps.prove.prover import Case, Prover
from remit.apps.prove.replay import Example, Replay
from remit.apps.prove.terms import NotProved, all_of, any_of, negated
from remit.apps.prove.totals import Totals
from remit.apps.prove.values import text
from remit.policy.cedar.policy import Judgement, Policy
from remit.policy.contracts.contract import Contract
from remit.schemas.control import Promise
from remit.schemas.errors import RefusalError, RemitError

_PERMIT_ALL = "@unattended permit (principal, action, resource);"
_NO_FORECASTS = "it reads the forecast, and a promise must hold whatever that is"


@dataclass(frozen=True)
class Proof:
    promise: str
    finding: Literal["proved", "broken", "not proved"]
    example: Example | None = None
    why: str = ""


def proofs(prover: Prover) -> list[Proof]:
    """Raises if a promise does not fit the tools."""
    promises = prover.applied.promises
    try:  # together, since validating takes time for each tool
        rules = rules_of(_as_policy(prover, *promises))[1:] if promises else []
    except RemitError:
        rules = []
    if len(rules) != len(promises):
        rules = [_rule_of(prover, promise) for promise in promises]
    return [_proof(prover, *pair) for pair in zip(promises, rules, strict=True)]


def tools_of(prover: Prover, promise: Promise) -> list[Contract]:
    named = set(promise.of)
    return [it for it in prover.manifest.governed if named & {it.spec.name, *it.groups}]


def _as_policy(prover: Prover, *promises: Promise) -> Policy:
    """One that permits all but what they rule out, so that real Cedar can read them."""
    forbids = (
        f"forbid (principal, action in [{_actions(it)}], resource) when {{ {it.never}\n}};"
        for it in promises
    )
    return Policy(" ".join([_PERMIT_ALL, *forbids]), prover.manifest)


def _actions(promise: Promise) -> str:
    return ", ".join(f"Action::{json.dumps(name, ensure_ascii=False)}" for name in promise.of)


def _rule_of(prover: Prover, promise: Promise) -> Rule:
    try:
        _, rule, *more = rules_of(_as_policy(prover, promise))
    except RefusalError as why:
        detail = why.detail.replace("for policy `policy1`, ", "").replace("line 1: ", "")
        detail = _NO_FORECASTS if detail.startswith("a forecast may") else detail
        raise RemitError(f'The promise "{promise.says}" does not fit the tools: {detail}') from None
    if more:
        raise RemitError(f'In the promise "{promise.says}", never must be one Cedar expression.')
    return rule


def _proof(prover: Prover, promise: Promise, rule: Rule) -> Proof:
    doubts = []
    for tool in tools_of(prover, promise):
        try:
            check = _over_a_day if promise.daily is not None else _breach
            for case in prover.cases(tool):
                if example := check(prover, promise, rule._replace(name="of the promise"), case):
                    return Proof(promise.says, "broken", example)
        except NotProved as why:
            doubts.append(f"For {tool.spec.name}, {why}.")
    return Proof(promise.says, "not proved" if doubts else "proved", why=" ".join(doubts[:3]))


def _breach(prover: Prover, promise: Promise, rule: Rule, case: Case) -> Example | None:
    """A call on which the promise's own condition fails counts as breaking it."""
    case.call.name_roles(set(promise.without))
    approvals = (case.call.approvals.has(text(role)) for role in promise.without)
    is_ruled_out = any_of(*outcome_of(rule, case.call, case.call.tool))

    def is_a_breach(example: Example, judgement: Judgement) -> bool:
        if judgement.effect != "go":
            return False
        question = Replay(example, prover.control).question()
        return _as_policy(prover, promise).judge(question).effect == "deny"

    lacks_approval = negated(all_of(*approvals)) if promise.without else all_of()
    return case.find(all_of(case.judging.goes, lacks_approval, is_ruled_out), is_a_breach)


def _over_a_day(prover: Prover, promise: Promise, _: Rule, case: Case) -> Example | None:
    if not case.call.problem.is_possible(case.goes_alone):
        return None
    bound = Totals(case, case.goes_alone, promise.sum or "").in_a_day()
    if bound.finding == "not proved":
        raise NotProved(bound.why)
    if bound.most is not None and bound.most > (promise.daily or 0):
        raise NotProved(f"{bound.why} bounds it only to {bound.most:,} of its smallest unit")
    return bound.example
