"""One plain record of a run, which imported traces and governed history both fill."""

import hashlib
import json
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import msgspec

Status = Literal["ok", "refused", "denied", "withheld", "unanswered"]
"""`refused` is the tool's no, `denied` the policy's or a human's, and `withheld` a shadow's."""

Outcome = Literal["success", "failure", "rollback", "incident", "unknown"]

EVIDENCE_NOT_CAUSE = "Evidence, not cause: this describes recorded runs and authorises nothing."


def digest(value: object) -> str:
    """Name a JSON value by its content, whatever the order of its keys."""
    # Not RFC 8785, which refuses the large integers that other people's traces hold.
    text = json.dumps(msgspec.to_builtins(value), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True, slots=True)
class Step:
    """One tool call. Where a result is erased or too large to carry, its digest stands in."""

    tool: str
    arguments: dict[str, Any] = field(default_factory=dict)
    result: str | None = None
    result_digest: str | None = None
    status: Status = "ok"
    writes: bool | None = None
    evidence: tuple[str, ...] = ()
    confidence: float | None = None
    redactions: tuple[str, ...] = ()

    @property
    def returned(self) -> str | None:
        """The digest of what came back, if anything did."""
        return self.result_digest or (None if self.result is None else digest(self.result))

    @property
    def consulted(self) -> tuple[str, ...]:
        """The recorded evidence, or failing that the result that the agent was shown."""
        if self.evidence or self.writes or self.status != "ok" or self.returned is None:
            return self.evidence
        return (f"{self.tool}#{self.returned[:8]}",)


@dataclass(frozen=True, slots=True)
class Run:
    """Work on one task. Labels with a meaning here are `model`, `prompt`, `policy`, `domain`.

    A governed run's `name` is its session's. It is `personal` if that session has a subject.
    """

    id: str
    name: str = ""
    agent: str = ""
    labels: dict[str, str] = field(default_factory=dict)
    time_ms: int | None = None
    goal: str = ""
    steps: tuple[Step, ...] = ()
    answer: str | None = None
    cost: float | None = None
    tokens: int | None = None
    outcome: Outcome = "unknown"
    finished: bool = True
    imported: bool = False
    task: str = ""
    personal: bool = False

    def so_far(self, steps: int) -> Self:
        """The run as it stood after that many steps, knowing nothing of its end."""
        return replace(
            self,
            steps=self.steps[:steps],
            answer=None,
            cost=None,
            tokens=None,
            outcome="unknown",
            finished=False,
        )

    def named_by_content(self) -> Self:
        """The same run under an id that any later reading of it gets too."""
        return replace(self, id=digest(replace(self, id="")))
