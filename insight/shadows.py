"""What was only recorded: a staged policy's judgements, and the writes of agents in shadow."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from remit.insight.runs import EVIDENCE_NOT_CAUSE
from remit.policy.control.state import Control
from remit.schemas.codec import events_of
from remit.schemas.envelopes import Decision
from remit.schemas.operations import Denied, Proposed
from remit.schemas.rollout import SHADOW, Effect, ShadowJudged

ALGORITHM = "shadows/1"


@dataclass(frozen=True, slots=True)
class Disagreement:
    rule: str
    enforced: Effect
    candidate: Effect
    keys: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Withheld:
    agent: str
    tool: str
    keys: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Shadows:
    judged: int
    """The calls that the staged policy saw and did not govern."""
    disagreements: tuple[Disagreement, ...]
    withheld: tuple[Withheld, ...]
    algorithm: str = ALGORITHM
    caveat: str = EVIDENCE_NOT_CAUSE


def shadows_in(sessions: Iterable[Iterable[Decision]], control: Control) -> Shadows:
    version = control.rollout and control.rollout.candidate.version
    judged: dict[str, ShadowJudged] = {}
    withheld, differing = defaultdict(list), defaultdict(list)
    for decisions in sessions:
        proposals = {}
        for event in (event for decision in decisions for event in events_of(decision)):
            if isinstance(event, Proposed) and event.agent in control.shadowed:
                proposals[event.key] = event.agent, event.tool
            elif isinstance(event, Denied) and event.rule == SHADOW and event.key in proposals:
                withheld[proposals[event.key]].append(event.key)
            elif isinstance(event, ShadowJudged) and event.policy_version == version:
                judged.setdefault(event.key, event)
    for it in judged.values():
        if it.effect != it.enforced:
            differing[it.rule, it.enforced, it.effect].append(it.key)
    return Shadows(
        len(judged),
        tuple(Disagreement(*how, tuple(keys)) for how, keys in sorted(differing.items())),
        tuple(Withheld(*whose, tuple(keys)) for whose, keys in sorted(withheld.items())),
    )
