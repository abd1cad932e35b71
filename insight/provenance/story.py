"""A session's events, sorted by the operation or artifact that each concerns."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import remit.kernel.folds  # noqa: F401  (importing them fills the table)
from remit.insight.provenance.moments import Moment, moments
from remit.kernel.evolve import evolve, stamp_of
from remit.kernel.state.rows import Op
from remit.kernel.state.session import Session
from remit.schemas import operations as e
from remit.schemas.envelopes import Decision
from remit.schemas.hand_offs import HandedOff
from remit.schemas.provenance import ArtifactRecorded, OutcomeAttached, Remarked
from remit.schemas.stops import TaskEnded
from remit.schemas.tasks import RunStarted
from remit.schemas.verdicts import VerdictGiven

VERDICTS = (e.Authorised, e.Denied, e.Held)


@dataclass(slots=True)
class Story:
    session: Session = field(default_factory=lambda: Session(""))
    lives: dict[str, list[Moment]] = field(default_factory=dict)  # by key, the proposal first
    artifacts: dict[str, Moment] = field(default_factory=dict)
    runs: dict[tuple[str, str, int], Moment] = field(default_factory=dict)
    hand_offs: dict[tuple[str, str], Moment] = field(default_factory=dict)  # by agent and task
    endings: dict[tuple[str, str], Moment] = field(default_factory=dict)  # likewise
    notings: list[tuple[Moment, str]] = field(default_factory=list)  # with whose receipt it was
    remarks: list[Moment] = field(default_factory=list)
    outcomes: list[Moment] = field(default_factory=list)  # verdicts among them

    def op(self, key: str) -> Op:
        """As the kernel has it now."""
        return self.session.get(Op, key)

    def last(self, key: str, *kinds: type) -> Moment | None:
        return next((m for m in reversed(self.lives[key]) if isinstance(m.event, kinds)), None)


def story_of(decisions: Iterable[Decision]) -> Story:
    story, receipt = Story(), ""
    for moment in moments(decisions):
        story.session.name, story.session.stamp = moment.decision.session, stamp_of(moment.decision)
        evolve(story.session, event := moment.event)
        match event:
            case e.Proposed(key=key):
                story.lives[key] = []
            case e.Executed(key=key):
                receipt = key
            case e.Noted():
                story.notings.append((moment, receipt))
            case RunStarted():
                story.runs[event.agent, event.task, event.run] = moment
            case HandedOff():
                story.hand_offs[event.agent, event.task] = moment
            case TaskEnded():
                story.endings[event.agent, event.task] = moment
            case ArtifactRecorded():
                story.artifacts[event.id] = moment
            case Remarked():
                story.remarks.append(moment)
            case OutcomeAttached() | VerdictGiven():
                story.outcomes.append(moment)
        if (life := story.lives.get(getattr(event, "key", ""))) is not None:
            life.append(moment)
    return story
