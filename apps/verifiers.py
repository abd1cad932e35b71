"""What a verifier is shown, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from remit.schemas.control import Safety
from remit.schemas.hashing import Json
from remit.schemas.verdicts import BUILT_IN


@dataclass(frozen=True, kw_only=True)
class Receipt:
    """An operation that happened, with the arguments that were really used."""

    key: str
    step: str
    tool: str
    safety: Safety
    args: dict[str, Json]
    result: Json
    undone: bool = False


@dataclass(frozen=True, kw_only=True)
class Claim:
    """`summary` and `state` are the agent's own words. `receipts` are Remit's, as proposed."""

    session: str
    agent: str
    task: str
    summary: Json
    receipts: tuple[Receipt, ...]
    state: Json = None
    previous_state: Json = None
    parent: str | None = None


@dataclass(frozen=True)
class Verdict:
    """True if it passed. Remit fills in `verifier`: `remit.built-in` if the agent has none."""

    passed: bool
    reasons: Sequence[str] = ()
    evidence: Any = None
    verifier: str = ""
    summary: Any = None  # from `Run.hand_off`: what the child claimed

    def __post_init__(self) -> None:
        reasons = [self.reasons] if isinstance(self.reasons, str) else self.reasons
        object.__setattr__(self, "reasons", tuple(map(str, reasons)))

    @property
    def verified(self) -> bool:
        """With no verifier a claim passes too, but on the agent's word: it is unverified."""
        return bool(self.passed) and self.verifier != BUILT_IN

    def __bool__(self) -> bool:
        return bool(self.passed)
