"""Rules that likely do not do what their author meant. What the solver cannot tell is said too."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from remit.apps.prove.exposure import amounts_of
from remit.apps.prove.judging import Rule, outcome_of
from remit.apps.prove.prover import Case, Prover
from remit.apps.prove.replay import Example
from remit.apps.prove.terms import TRUE, NotProved, all_of, negated, same
from remit.apps.prove.totals import HUGE
from remit.apps.prove.values import Member, Record, Scalar, as_scalar
from remit.policy.cedar.expressions import is_about, paths_in

Kind = Literal["never matches", "shadowed", "omitted field", "negative amount", "not checked"]


@dataclass(frozen=True)
class Mistake:
    kind: Kind
    rule: str
    says: str
    example: Example | None = None


def mistakes(prover: Prover) -> list[Mistake]:
    found: dict[tuple[str, str, str], Mistake] = {}

    def note(search: Iterator[Mistake], rule: str) -> None:
        try:
            for it in search:
                found.setdefault((it.kind, it.rule, it.says), it)
        except NotProved as why:
            says = f"Some mistakes could not be looked for: {why}."
            found.setdefault(("not checked", "", says), Mistake("not checked", rule, says))

    for rule in prover.rules:
        note(_idle(prover, rule), rule.name)
        note(_omissions(prover, rule), rule.name)
    for tool in (it for it in prover.manifest.governed if it.spec.safety != "read"):
        note((it for case in map(prover.case, [tool]) for it in _negatives(case)), "")
    return list(found.values())


def _cases(prover: Prover, rule: Rule) -> Iterator[Case]:
    tools = (it for it in prover.manifest.governed if is_about(rule.body, it))
    return (case for tool in tools for case in prover.cases(tool))


def _idle(prover: Prover, rule: Rule) -> Iterator[Mistake]:
    """A rule is shadowed if taking it out would change the fate of no call."""
    matching = []
    for case in _cases(prover, rule):
        judging, is_possible = case.judging, case.call.problem.is_possible
        if is_possible(negated(same(judging.goes, judging.goes_without(rule)))):
            return
        outcome = judging.outcomes[judging.rules.index(rule)]
        matches = all_of(outcome.matches, negated(outcome.fails))
        matching.append((case, matches))
    for case, matches in matching:
        goes = all_of(matches, case.judging.goes)
        if example := case.find(goes) or case.find(matches, lambda _, it: bool(it.rule)):
            yield Mistake("shadowed", rule.name, _why_shadowed(rule, case, goes), example)
            return
    if matching:
        yield Mistake("never matches", rule.name, f"Rule {rule.name} can match no call.")


def _why_shadowed(rule: Rule, case: Case, goes: str) -> str:
    fate = "goes anyway" if case.call.problem.is_possible(goes) else "is stopped anyway"
    return f"Rule {rule.name} changes nothing: a call that it matches {fate}."


def _omissions(prover: Prover, rule: Rule) -> Iterator[Mistake]:
    """To leave out a flag is to leave it off, so flags are passed over."""
    paths = sorted({it for it in paths_in(rule.body) if it[:1] == ("args",)})
    for path in paths if not rule.permits else ():
        for case in _cases(prover, rule):
            member = _member_at(case.call.context, path)
            if not member or member.present == TRUE or _is_flag(member):
                continue
            if_given = outcome_of(rule, case.call, case.call.tool, member)
            would_stop = all_of(if_given.matches, negated(if_given.fails))
            if example := case.find(all_of(case.judging.goes, negated(member.present), would_stop)):
                says = f"A call that leaves out {'.'.join(path[1:])} slips past rule {rule.name}."
                yield Mistake("omitted field", rule.name, says, example)
                break


def _member_at(record: Record, path: tuple[str, ...]) -> Member | None:
    member = Member(record)
    for name in path:
        if not (isinstance(member.value, Record) and name in member.value.names):
            return None
        member = member.value[name]
    return member


def _is_flag(member: Member) -> bool:
    return isinstance(member.value, Scalar) and member.value.kind == "Boolean"


def _negatives(case: Case) -> Iterator[Mistake]:
    call = case.call
    for path in (it for it in amounts_of(case) if not it.startswith("facts.")):
        goes = all_of(case.goes_alone, call.field(path).present)
        if call.problem.is_possible(all_of(goes, f"(>= {call.count_of(path)} {HUGE})")):
            continue  # there is no cap to pass
        amount = as_scalar(call.field(path).value).term
        far, near = (all_of(goes, f"(< {amount} {it})") for it in ("(- 999999)", "0"))
        if example := case.find(far) or case.find(near):
            says = f"A negative value of {path} passes the cap of rule {example.rule}."
            yield Mistake("negative amount", example.rule, says, example)
