"""A candidate policy, and the sessions that it governs."""

from dataclasses import dataclass

from remit.policy.cedar.policy import Policy
from remit.schemas.hashing import digest


@dataclass(frozen=True, slots=True)
class Rollout:
    candidate: Policy
    percent: int

    def governs(self, session: str) -> bool:
        return is_drawn(self.candidate.version, session, self.percent)


def is_drawn(candidate: str, session: str, percent: int) -> bool:
    """A larger share keeps every session of a smaller one. Each candidate draws anew."""
    return int.from_bytes(digest("remit.rollout", candidate, session)[:8]) % 100 < percent
