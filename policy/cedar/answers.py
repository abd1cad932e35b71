"""What a policy answers: to one request, and in the end about a call."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

DEFAULT_DENY = "default-deny"
EVALUATION_ERROR = "evaluation-error"
WAITED_TOO_LONG = "waited-too-long"


class Rule(NamedTuple):
    name: str
    reason: str = ""
    unattended: bool = False
    longest_wait_ms: int = 0
    reads_clock: bool = False  # known only for a rule that waits


class Answer(NamedTuple):
    """Cedar's answer for one set of approvals. `context` is the JSON that it was given."""

    allowed: bool
    rules: list[Rule]
    context: str


class Wait(NamedTuple):
    """`until_ms` is when the call will be permitted, if the clock is known to bring that."""

    until_ms: int | None
    ask_again_ms: int
    longest_ms: int


@dataclass(frozen=True, slots=True)
class Judgement:
    effect: Literal["go", "hold", "deny"]
    rule: str
    reason: str = ""
    roles: tuple[str, ...] = ()
    work: int = field(default=0, compare=False)
    """What it took to reach, as `policy.roles` counts it."""
    role_sets: tuple[tuple[str, ...], ...] = field(default=(), compare=False)
    """Each set of `roles` that would be enough, if no one of them is."""
    wait: Wait | None = field(default=None, compare=False)
    """Set for a hold that needs no human, and ends when its rule no longer applies."""
