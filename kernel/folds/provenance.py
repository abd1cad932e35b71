"""Just enough of artifacts and remarks to refuse a dangling reference, and to bound a run."""

from remit.kernel.evolve import folds
from remit.kernel.state.rows import row_key
from remit.kernel.state.session import Row, Session
from remit.schemas.provenance import ArtifactRecorded, Rehearsed, Remarked


class Artifact(Row, frozen=True, kw_only=True):
    """It exists. Its content is in the log."""


class TrailLength(Row, frozen=True, kw_only=True):
    """How many artifacts, remarks and dry runs the task's latest run has added."""

    run: int
    steps: int


def trail_length(session: Session, agent: str, task: str, run: int) -> int:
    row = session.find(TrailLength, row_key(agent, task))
    return row.steps if row and row.run == run else 0


def _lengthen(session: Session, event: ArtifactRecorded | Rehearsed | Remarked) -> None:
    steps = trail_length(session, event.agent, event.task, event.run) + 1
    session.put(TrailLength(key=row_key(event.agent, event.task), run=event.run, steps=steps))


folds(Remarked)(_lengthen)
folds(Rehearsed)(_lengthen)


@folds(ArtifactRecorded)
def _artifact_recorded(session: Session, event: ArtifactRecorded) -> None:
    session.put(Artifact(key=event.id))
    _lengthen(session, event)
