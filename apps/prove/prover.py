"""One app under one policy, to be asked about."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from remit.apps.prove.calls import AnyCall
from remit.apps.prove.judging import Judging, rules_of
from remit.apps.prove.replay import Example, judged
from remit.apps.prove.solver import Solver
from remit.apps.prove.terms import NotProved, Term, all_of, negated
from remit.policy.cedar.policy import Judgement, Policy
from remit.policy.contracts.contract import Contract
from remit.policy.contracts.json_schema import Reading
from remit.policy.contracts.manifest import Manifest
from remit.policy.control.lineage import Lineage
from remit.policy.control.pasts import Pasts
from remit.policy.control.state import Control
from remit.policy.control.versions import Versions
from remit.schemas.control import Applied
from remit.schemas.formats import FORMAT

Confirm = Callable[[Example, Judgement], bool]


def _goes(_: Example, judgement: Judgement) -> bool:
    return judgement.effect == "go"


@dataclass
class Case:
    """Every call of one tool."""

    call: AnyCall
    judging: Judging
    control: Control
    _found: dict[Term, Example | None] = field(default_factory=dict)

    @cached_property
    def goes_alone(self) -> Term:
        """With no human's approval or edit."""
        edited = self.call.context.scalar("edited").term
        return all_of(self.judging.goes, negated(self.call.is_approved), negated(edited))

    def find(self, formula: Term, confirm: Confirm = _goes) -> Example | None:
        """A call for which the formula holds and the kernel agrees. None is a proof of none."""
        if formula not in self._found:
            is_possible = self.call.problem.settle(formula)
            self._found[formula] = self.call.example() if is_possible else None
        if not (example := self._found[formula]):
            return None
        if not confirm(example, judgement := judged(example, self.control)):
            raise NotProved("the solver suspects a call, but found none that the kernel confirms")
        return replace(example, rule=judgement.rule)


class Prover:
    """For one thread. Grants, halts and shadows play no part: they only ever stop a call."""

    def __init__(self, applied: Applied, manifest: Manifest, policy: Policy) -> None:
        self.applied, self.manifest, self.policy = applied, manifest, policy
        self.rules = rules_of(policy)
        self.control = Control(
            format=FORMAT,
            applied=applied,
            manifest=manifest,
            policy=policy,
            versions=Versions(compiled=manifest.tools.values()),
            pasts=Pasts().after(applied, Lineage(), Lineage()),
        )
        self._notes = Reading(json.loads(applied.notes_schema))
        self._solver, self._cases = Solver(), dict[tuple[str, bool], Case]()

    @classmethod
    def of(cls, control: Control, policy: Policy | None = None) -> "Prover":
        """The app in force, under its own policy or this one."""
        assert control.applied
        return cls(control.applied, control.manifest, policy or control.policy)

    def case(self, tool: Contract) -> Case:
        """Its calls by their usual proposer: an agent, or for an undo, a human."""
        return self._case(tool, by_agent=not tool.is_undo)

    def cases(self, tool: Contract) -> Iterator[Case]:
        """Its calls by anyone. A saga proposes an undo in its agent's name."""
        yield self.case(tool)
        if tool.is_undo:
            yield self._case(tool, by_agent=True)

    def _case(self, tool: Contract, *, by_agent: bool) -> Case:
        if (key := (tool.spec.name, by_agent)) not in self._cases:
            call = AnyCall(self._solver, tool, self.manifest, self._notes, by_agent)
            self._cases[key] = Case(call, Judging(call, self.control, self.rules), self.control)
        return self._cases[key]
