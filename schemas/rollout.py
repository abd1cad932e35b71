"""Trying a policy or an agent before trusting it, and runs that were recorded elsewhere."""

from typing import Annotated, Literal

import msgspec

from remit.schemas.envelopes import Payload
from remit.schemas.model import Change, Event, Intent, Name, schema

IMPORT = "_import/"  # and a run's id: the session that holds it
SHADOW = "shadow"  # the rule that ends a write of an agent in shadow
DEFAULT_VARIANT = "default"  # an agent as it is before any rollout
VARIANT_LABEL, ROLLOUT_LABEL = "remit.variant", "remit.rollout"  # the decider puts these on runs

VariantName = Annotated[str, msgspec.Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_.-]{0,63}\Z")]
Effect = Literal["go", "hold", "deny"]


@schema(700)
class PolicyStaged(Change, frozen=True):
    """A candidate governs this share of sessions, and runs in shadow on the rest."""

    policy: str
    percent: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0


@schema(701)
class PolicyPromoted(Change, frozen=True):
    """The candidate with this version becomes the policy in force."""

    version: Name


@schema(702)
class PolicyRolledBack(Change, frozen=True):
    """The candidate is dropped. If it was promoted, the policy that it replaced returns."""


@schema(703)
class AgentShadowed(Change, frozen=True):
    """While an agent is in shadow, its external writes are recorded and never sent."""

    agent: Name
    shadowed: bool = True


@schema(730, since=2)
class VariantStaged(Change, frozen=True):
    """In this share of sessions the agent runs as this variant, such as with a new prompt."""

    agent: Name
    variant: VariantName
    percent: Annotated[int, msgspec.Meta(ge=0, le=100)] = 0


@schema(731, since=2)
class VariantPromoted(Change, frozen=True):
    """The agent's staged variant, which has this name, is in force in every session."""

    agent: Name
    variant: VariantName


@schema(732, since=2)
class VariantRolledBack(Change, frozen=True):
    """The agent's staged variant is dropped. With none, the last promotion is undone."""

    agent: Name


@schema(704)
class ShadowJudged(Event, frozen=True, kw_only=True):
    """What a candidate would have said, beside what was `enforced`. It changes nothing."""

    key: str
    policy_version: str
    effect: Effect
    rule: str
    enforced: Effect


@schema(705)
class ImportRun(Intent, frozen=True):
    """A human keeps a run that was recorded elsewhere. The kernel never opens it."""

    run: Payload


@schema(706)
class RunImported(Event, frozen=True):
    """Someone's account of a run. Remit governed none of it, and sends none of it."""

    run: Payload
    by: str
