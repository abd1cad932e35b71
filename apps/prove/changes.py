"""Whether a new policy lets any call go that the one in force would hold or deny."""

from dataclasses import dataclass
from typing import Literal

from remit.apps.prove.judging import Judging
from remit.apps.prove.prover import Case, Prover
from remit.apps.prove.replay import Example, judged
from remit.apps.prove.terms import FALSE, NotProved, all_of, negated
from remit.policy.cedar.policy import Judgement
from remit.policy.contracts.contract import Contract

_SEEN_BY_POLICY = ("args_schema", "facts_schema", "cost", "past", "safety", "surface", "version")


@dataclass(frozen=True)
class Loosening:
    """`was` is what the policy in force does with the example, and by which rule."""

    tool: str
    finding: Literal["looser", "not proved"]
    example: Example | None = None
    was: tuple[str, str] | None = None
    why: str = ""


def loosenings(old: Prover, new: Prover) -> list[Loosening]:
    """One for each tool. That there is none proves that the new lets nothing more go."""
    found = []
    for tool in new.manifest.governed:
        try:
            each = (_loosening(old, new, case) for case in new.cases(tool))
            found.append(next(filter(None, each), None))
        except NotProved as why:
            found.append(Loosening(tool.spec.name, "not proved", why=str(why)))
    return list(filter(None, found))


def _loosening(old: Prover, new: Prover, case: Case) -> Loosening | None:
    tool, name = case.call.tool, case.call.tool.spec.name
    if not (former := old.manifest.tools.get(name)):
        went = FALSE
    elif _seen(old, former) != _seen(new, tool):
        raise NotProved("the tool's calls, or what policy sees of them, have changed")
    else:
        went = Judging(case.call, old.control, old.rules).goes
    if went == case.judging.goes:
        return None

    def is_freed(example: Example, now: Judgement) -> bool:
        return now.effect == "go" and not (former and judged(example, old.control).effect == "go")

    if not (example := case.find(all_of(case.judging.goes, negated(went)), is_freed)):
        return None
    was = judged(example, old.control) if former else None
    return Loosening(name, "looser", example, (was.effect, was.rule) if was else None)


def _seen(prover: Prover, tool: Contract) -> object:
    own = [getattr(tool.spec, name) for name in _SEEN_BY_POLICY]
    return own, prover.applied.notes_schema, prover.applied.time_zone
