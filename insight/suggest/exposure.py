"""The most that each suggested rule would let go with no human, of every call that could be."""

from collections.abc import Iterable

from remit.apps.prove.exposure import Exposure, exposure_of
from remit.apps.prove.prover import Prover
from remit.insight.suggest.suggestions import Suggestion
from remit.policy.control.state import Control


def exposure_of_suggestions(control: Control, rules: Iterable[Suggestion]) -> dict[str, Exposure]:
    """By id. Each is added alone to the policy in force, whose forbids still apply."""
    found = {}
    for rule in (it for it in rules if it.tool in control.manifest.tools):
        policy = control.compiled(f"{control.policy.source}\n{rule.cedar}", control.manifest)
        prover, tool = Prover.of(control, policy), control.manifest.tools[rule.tool]
        found[rule.id] = exposure_of(prover, tool, rule.agent or None, by_rule=rule.id)
    return found
