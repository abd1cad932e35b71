"""From a changed app to its losses: the risks that the log shows to be real."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from remit.kernel.releases import limits, past, state, tools
from remit.kernel.releases.census import Census
from remit.kernel.releases.release import Release, Risk
from remit.policy.control.state import Control
from remit.schemas.control import Applied

_FINDERS = (
    state.app_risks,
    limits.limit_risks,
    past.past_risks,
    tools.work_risks,
    tools.confirmation_risks,
    tools.undo_risks,
    tools.halt_risks,
    limits.cost_risks,
    tools.grant_risks,
    tools.repeat_risks,
    state.note_risks,
    state.domain_risks,
)


@dataclass(frozen=True)
class Loss:
    """If the log could not be read, there are no `counts`, and `unread` says why."""

    name: str
    change: str
    remedy: str
    counts: dict[str, int]
    unread: str | None = None

    @property
    def stake(self) -> str:
        if self.unread:
            return f"Cannot count what is at stake: {self.unread}"
        return "At stake: " + "; ".join(f"{what}: {n:,}" for what, n in self.counts.items()) + "."


def risks_of(control: Control, after: Applied, now_ms: int) -> list[Risk]:
    """These follow from the manifests, so a release with none needs no look at the log."""
    if control.applied in (None, after):
        return []
    assert control.applied
    release = Release(control, control.applied, after, now_ms)
    return [risk for find in _FINDERS for risk in find(release)]


def losses_of(risks: Iterable[Risk], census: Census) -> list[Loss]:
    return [
        Loss(risk.name, risk.change, risk.remedy, counts)
        for risk in risks
        if (counts := {what: n for what, n in risk.tally(census).items() if n > 0})
    ]


def is_accepted(name: str, accepted: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in accepted)
