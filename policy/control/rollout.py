"""A candidate policy, and the sessions that it governs."""

from dataclasses import dataclass

from remit.policy.cedar.policy import Policy
from remit.schemas.hashing import digest


@dataclass(frozen=True, slots=True)
class Rollout:
    candidate: Policy
    percent: int

    def governs(self, session: str) -> bool:
        """A larger share keeps every session of a smaller one. Each candidate draws anew."""
        drawn = digest("remit.rollout", self.candidate.version, session)
        return int.from_bytes(drawn[:8]) % 100 < self.percent
