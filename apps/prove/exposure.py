"""What each agent can do with each tool while nobody looks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from remit.apps.prove.judging import Rule
from remit.apps.prove.prover import Case, Prover
from remit.apps.prove.replay import Example
from remit.apps.prove.terms import TRUE, NotProved, Term, all_of, any_of, literal, negated, same
from remit.apps.prove.totals import Bound, Totals
from remit.policy.budgets import budget_of
from remit.policy.cedar.expressions import is_about, paths_in
from remit.policy.contracts.cedar_types import DECIMAL, LONG, type_at
from remit.policy.contracts.contract import Contract
from remit.policy.contracts.currencies import is_code
from remit.policy.contracts.units import Unit, unit_of
from remit.schemas.hashing import Json

_SOUNDS_LIKE_MONEY = re.compile("amount|cents|price|total")


@dataclass(frozen=True)
class Amount:
    """With no `field`, it counts calls."""

    field: str
    unit: Unit
    call: Bound
    task: Bound
    day: Bound


@dataclass(frozen=True)
class Exposure:
    """With no `agent`, it is of every agent that has no row of its own for the tool."""

    tool: str
    agent: str | None
    alone: Literal["yes", "never", "not proved"]
    rules: tuple[str, ...] = ()  # the permits by which it can go alone
    example: Example | None = None
    amounts: tuple[Amount, ...] = ()
    why: str = ""


def exposures(prover: Prover) -> list[Exposure]:
    found = []
    for tool in (tool for tool in prover.manifest.governed if not tool.is_undo):
        rules = [rule.body for rule in prover.rules if is_about(rule.body, tool)]
        budgeted = {it.agent for it in prover.applied.agents if it.agent and it.budget}
        named = sorted({*_agents_in(rules), *(budgeted if tool.spec.safety != "read" else ())})
        others = exposure_of(prover, tool, None, besides=named)
        own = (exposure_of(prover, tool, agent) for agent in named)
        found += [*(it for it in own if _gist(it) != _gist(others)), others]
    return found


def exposure_of(
    prover: Prover,
    tool: Contract,
    agent: str | None,
    *,
    besides: list[str] | None = None,
    by_rule: str | None = None,
) -> Exposure:
    """With `by_rule`, only of the calls that this permit matches."""
    name, amounts = tool.spec.name, tuple[Amount, ...]()
    try:
        case = prover.case(tool)
        pairs = zip(case.judging.rules, case.judging.outcomes, strict=True)
        permits = [(rule, it.matches) for rule, it in pairs if _lets_go(rule, tool, by_rule)]
        who = (
            _is(case, agent) if agent else negated(any_of(*(_is(case, it) for it in besides or ())))
        )
        goes = all_of(case.goes_alone, who, any_of(*(it for _, it in permits)) if by_rule else TRUE)
        if not (is_possible := case.call.problem.is_possible)(goes):
            return Exposure(name, agent, "never")
        rules = tuple(rule.name for rule, it in permits if is_possible(all_of(goes, it)))
        paths = (amounts_of(case) or [""]) if tool.spec.safety != "read" else []
        amounts = tuple(_amount(prover, case, goes, path, agent) for path in paths)
        example = (amounts and amounts[0].call.example) or case.find(goes)
    except NotProved as why:
        return Exposure(name, agent, "not proved", amounts=amounts, why=str(why))
    return Exposure(name, agent, "yes", rules, example, amounts)


def amounts_of(case: Case) -> list[str]:
    """The fields that its cost and limits count, and each argument that may be an amount."""
    tool, spec = case.call.tool, case.call.tool.spec
    read = {path for rule in case.judging.rules for path in paths_in(rule.body)}
    numbers = (
        it for it in tool.reading.members if type_at(tool.args.type, (it,)) in (LONG, DECIMAL)
    )
    likely = (
        name
        for name in numbers
        if ("args", name) in read or tool.declared_currency(name) or _SOUNDS_LIKE_MONEY.search(name)
    )
    return list(dict.fromkeys(filter(None, (spec.cost, *(it.sum for it in spec.limits), *likely))))


def unit_for(case: Case, path: str) -> Unit:
    if not path:
        return Unit()
    if is_code(code := case.call.tool.declared_currency(path)):
        return unit_of(path, code)
    return Unit("", places) if (places := case.call.places_of(path)) else Unit(unit_of(path).part)


def _amount(prover: Prover, case: Case, goes: Term, path: str, agent: str | None) -> Amount:
    bounds = list[Bound]()
    try:
        totals = Totals(case, goes, path)
        bounds.append(totals.in_a_call())
        bounds += [totals.in_a_task(budget_of(prover.applied, agent or "")), totals.in_a_day()]
    except NotProved as why:
        bounds += [Bound("not proved", why=str(why))] * (3 - len(bounds))
    return Amount(path, unit_for(case, path), *bounds)


def _lets_go(rule: Rule, tool: Contract, name: str | None) -> bool:
    is_unattended = "unattended" in rule.body.get("annotations", {})
    is_waived = is_unattended or not tool.needs_a_human(by_agent=True)
    return rule.permits and is_waived and name in (None, rule.name)


def _is(case: Case, agent: str) -> Term:
    return same(case.call.principal.term, literal(agent))


def _gist(it: Exposure) -> object:
    bounds = [replace(b, example=None) for a in it.amounts for b in (a.call, a.task, a.day)]
    return it.alone, it.rules, bounds


def _agents_in(node: Json) -> Iterator[str]:
    match node:
        case {"type": "Agent", "id": str(name)}:
            yield name
        case dict() | list():
            for child in node.values() if isinstance(node, dict) else node:
                yield from _agents_in(child)
