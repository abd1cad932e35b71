"""Each run's steps, in order and hash-chained. The write path stores nothing extra for them."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from remit.insight.provenance.moments import Moment, moments
from remit.schemas import limits, operations, stops, verdicts
from remit.schemas.envelopes import Decision
from remit.schemas.hashing import Json, digest, sha256
from remit.schemas.payloads import payloads_in
from remit.schemas.provenance import Basis, OutcomeAttached, Remarked, RunOutcome
from remit.schemas.tasks import RunStarted
from remit.storage.vault import Vault

MAX_STEPS = 5_000
NO_STEP = "0" * 64

_PLUMBING = (
    limits.ReleaseConfirmed,
    limits.ReleaseRequested,
    limits.ReservationConfirmed,
    limits.ReservationRequested,
    operations.Dispatched,
    operations.FactsOrdered,
    operations.ProbeOrdered,
    operations.Reminded,
    stops.StopReminded,
    verdicts.VerdictAwaited,
)


@dataclass(frozen=True, slots=True)
class Step:
    """`kind` is the event's name, and `override` marks a human's hand in the run."""

    number: int
    kind: str
    basis: Basis
    actor: str
    override: bool
    operation: str | None
    confidence: float | None
    contents: dict[str, Json]
    redactions: tuple[str, ...]  # the kinds of secret that were taken out of its payloads
    at_ms: int
    sequence: int
    event_digest: str
    hash: str


@dataclass(frozen=True, slots=True)
class Trajectory:
    """The newest steps of one run. `base` is the hash of the last one that was dropped."""

    session: str
    agent: str
    task: str
    run: int
    steps: tuple[Step, ...]
    dropped: int
    base: str
    summary: Step | None  # the latest, even if it has been dropped
    outcomes: tuple[RunOutcome, ...]

    def is_chained(self) -> bool:
        previous = self.base
        for step in self.steps:
            if step.hash != _link(previous, step.sequence, step.basis, step.event_digest):
                return False
            previous = step.hash
        return True


def _link(previous: str, sequence: int, basis: str, event_digest: str) -> str:
    """Over stored bytes, so a chain is the same after its payloads have been erased."""
    return digest("remit.step", previous, str(sequence), basis, event_digest).hex()


_Linked = tuple[int, Moment, str]  # a step's number, event and hash


@dataclass(slots=True)
class _Growing:
    began: RunStarted
    session: str
    most: int
    kept: deque[_Linked] = field(default_factory=deque)
    base: str = NO_STEP
    summary: _Linked | None = None
    outcomes: list[RunOutcome] = field(default_factory=list)

    def add(self, moment: Moment) -> None:
        number, _, previous = self.kept[-1] if self.kept else (0, None, NO_STEP)
        link = _link(previous, moment.decision.sequence, moment.basis, sha256(moment.stored).hex())
        self.kept.append((number + 1, moment, link))
        match moment.event:
            case Remarked(kind="summary"):
                self.summary = self.kept[-1]
            case OutcomeAttached(outcome=outcome):
                self.outcomes.append(outcome)
        if len(self.kept) > self.most:
            self.base = self.kept.popleft()[2]

    def opened(self, vault: Vault) -> Trajectory:
        steps = tuple(_step(*linked, vault) for linked in self.kept)
        return Trajectory(
            session=self.session,
            agent=self.began.agent,
            task=self.began.task,
            run=self.began.run,
            steps=steps,
            dropped=steps[0].number - 1,
            base=self.base,
            summary=_step(*self.summary, vault) if self.summary else None,
            outcomes=tuple(self.outcomes),
        )


def _step(number: int, moment: Moment, link: str, vault: Vault) -> Step:
    decision, event = moment.decision, moment.event
    by_a_human = decision.actor.startswith("human:") and hasattr(event, "by")
    return Step(
        number=number,
        kind=type(event).__name__,
        basis=moment.basis,
        actor=decision.actor,
        override=by_a_human and not isinstance(event, OutcomeAttached),
        operation=getattr(event, "key", None),
        confidence=getattr(event, "confidence", None),
        contents=moment.contents(vault),
        redactions=tuple(sorted({kind for each in payloads_in(event) for kind in each.redactions})),
        at_ms=decision.now_ms,
        sequence=decision.sequence,
        event_digest=sha256(moment.stored).hex(),
        hash=link,
    )


def trajectories(
    decisions: Iterable[Decision], vault: Vault, *, most: int = MAX_STEPS
) -> list[Trajectory]:
    """Every run of one session. An event belongs to whichever run of its task was then current."""
    runs: list[_Growing] = []
    current: dict[tuple[str, str], _Growing] = {}
    tasks: dict[str, tuple[str, str]] = {}  # by operation
    for moment in moments(decisions):
        event, key = moment.event, getattr(moment.event, "key", "")
        task = tasks.get(key) or (getattr(event, "agent", ""), getattr(event, "task", ""))
        if isinstance(event, RunStarted):
            runs.append(_Growing(event, moment.decision.session, most))
            current[task] = runs[-1]
        elif isinstance(event, operations.Proposed):
            tasks[key] = task
        if task in current and not isinstance(event, _PLUMBING):
            current[task].add(moment)
    return [run.opened(vault) for run in runs]
