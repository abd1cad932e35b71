"""How one call was let through or stopped, and what came of it."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, slots=True, kw_only=True)
class Ruling:
    run: str
    time_ms: int
    tool: str
    agent: str
    rule: str
    """The id of the permit that the call came under, with approval or without."""
    context: dict[str, Any]
    """The Cedar context of the call as proposed, before any edit. Empty if it cannot be read."""
    verdict: Literal["approved", "rejected", "edited", "unattended", "pending"]
    key: str = ""
    session: str = ""
    org: str | None = None
    user: str | None = None
    roles: tuple[str, ...] = ()
    aftermath: Literal["incident", "rollback", "failure"] | None = None
    """`failure` is that of the call's run: it failed verification, or a human said so."""
    edited_to: dict[str, Any] | None = None
    """If it was `edited`, Cedar's `context.args` as the human left them."""

    @property
    def objectionable(self) -> bool:
        """Whether letting the call through as proposed would have been, or was, a mistake."""
        return self.verdict in ("rejected", "edited") or self.aftermath is not None
