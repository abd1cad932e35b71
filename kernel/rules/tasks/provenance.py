"""Artifacts, an agent's own remarks, and outcomes attached afterwards."""

from remit.kernel.drafting.bodies import Derived, Query, Said, read_as
from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.folds.provenance import Artifact, trail_length
from remit.kernel.rules.shared.access import require_human, running_task
from remit.kernel.state.rows import Op, Task, row_key
from remit.schemas import provenance as m
from remit.schemas.errors import Refusal, RefusalError, require

MAX_TRAIL_STEPS = 1_000
MAX_REFERENCES = 64


@answers(m.RecordArtifact)
def record_artifact(draft: Draft, command: m.RecordArtifact) -> None:
    task = running_task(draft, command.task, command.run)
    kind, body, inputs = command.kind, command.body, command.inputs
    address = m.artifact_id(kind, body, inputs)
    if draft.session.find(Artifact, address):
        return
    require_room(draft, task)
    _require_known(draft, inputs)
    draft.opened.fingerprint(body)  # only canonical bytes give one content one address
    read_as(Query if kind == "query" else Derived, draft.opened.value(body), f"a {kind} artifact")
    draft.emit(
        m.ArtifactRecorded(
            id=address,
            agent=task.agent,
            task=task.name,
            run=task.run,
            kind=kind,
            body=body,
            inputs=inputs,
        )
    )


def cite(draft: Draft, key: str, rests_on: tuple[str, ...]) -> None:
    if rests_on:
        _require_known(draft, rests_on)
        draft.emit(m.Cited(key, rests_on))


@answers(m.Remark)
def remark(draft: Draft, command: m.Remark) -> None:
    task = running_task(draft, command.task, command.run)
    if command.basis == "observed":
        raise RefusalError(Refusal.ONLY_REMIT_OBSERVES, "an agent's step is inferred or asserted")
    require(
        command.basis == "asserted" or command.rests_on,
        Refusal.DANGLING_REFERENCE,
        "an inferred step names what it rests on",
    )
    require_room(draft, task)
    _require_known(draft, command.rests_on)
    read_as(Said, draft.opened.value(command.body), "a remark")
    draft.emit(
        m.Remarked(
            agent=task.agent,
            task=task.name,
            run=task.run,
            kind=command.kind,
            basis=command.basis,
            body=command.body,
            confidence=command.confidence,
            rests_on=command.rests_on,
        )
    )


@answers(m.AttachOutcome)
def attach_outcome(draft: Draft, command: m.AttachOutcome) -> None:
    if not draft.by.is_worker:
        require_human(draft)
    task = draft.session.find(Task, row_key(command.agent, command.task))
    if task is None:
        raise RefusalError(Refusal.UNKNOWN_TASK, f"{command.agent} has no task {command.task} here")
    if command.key:
        op = draft.op(command.key)
        is_the_tasks = (op.agent, op.task) == (task.agent, task.name)
        require(is_the_tasks, Refusal.UNKNOWN_OPERATION, f"it is not one of {task.name}")
    draft.emit(
        m.OutcomeAttached(
            agent=task.agent,
            task=task.name,
            run=task.run,
            outcome=command.outcome,
            note=command.note,
            operation=command.key,
            by=draft.by.actor,
        )
    )


def require_room(draft: Draft, task: Task) -> None:
    require(
        trail_length(draft.session, task.agent, task.name, task.run) < MAX_TRAIL_STEPS,
        Refusal.TRAJECTORY_FULL,
        f"a run may add {MAX_TRAIL_STEPS:,} artifacts, remarks and dry runs",
    )


def _require_known(draft: Draft, references: tuple[str, ...]) -> None:
    """Only what already exists can be named, so references never form a cycle."""
    require(
        len(references) <= MAX_REFERENCES,
        Refusal.MALFORMED_COMMAND,
        f"past {MAX_REFERENCES} references, gather them in a derived artifact",
    )
    for number, reference in enumerate(references, 1):
        op = draft.session.find(Op, reference)
        require(
            op.is_final if op else draft.session.find(Artifact, reference),
            Refusal.DANGLING_REFERENCE,
            f"reference {number} is neither an artifact nor an ended operation of this session",
        )
