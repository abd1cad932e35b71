"""What a recorded run was given: its goal, its tools' results and the passages that it read."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

from remit.insight.evals.families import is_within
from remit.insight.provenance.moments import moments
from remit.insight.provenance.story import Story, story_of
from remit.insight.runs import Run, digest
from remit.schemas import operations as e
from remit.schemas.control import NOTIFY
from remit.schemas.envelopes import Decision
from remit.schemas.provenance import ArtifactRecorded
from remit.schemas.stops import TaskExtended, TaskStopped
from remit.schemas.tasks import RunStarted
from remit.storage.secret_fields import HIDDEN
from remit.storage.vault import Vault

QUESTIONS = ("request", "confidence")  # the causes of a stop that a note alone answers


class Recorded(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """How one call went. `refused` is the tool's reason to say no, and `rejected` a human's."""

    tool: str
    arguments: dict[str, Any] = {}
    result: Any = None
    facts: dict[str, Any] | None = None
    notes: tuple[tuple[str, str, Any], ...] = ()
    refused: str | None = None
    rejected: str | None = None


class Passage(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    id: str
    text: str
    untrusted: bool = False


class Given(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """All that it takes to run a case again. `read` is by source, such as `documents`.

    `answers` are the notes with which humans let it or a child go on, when it was unsure or asked
    them. `input` is an assignment's or a hand-off's.
    """

    goal: str = ""
    input: Any = None
    agent: str = "agent"
    on_behalf_of: str | None = None
    at: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    state: Any = None
    results: tuple[Recorded, ...] = ()
    read: dict[str, tuple[Passage, ...]] = {}
    answers: tuple[str, ...] = ()


def given_in_log(run: Run, decisions: Sequence[Decision], vault: Vault) -> Given:
    story = story_of(decisions)
    began = story.runs[run.agent, run.task, 1]
    assert isinstance(began.event, RunStarted)
    return Given(
        goal=run.goal or run.task,
        input=vault.open(began.event.input),
        agent=run.agent,
        on_behalf_of=began.event.on_behalf_of,
        at=datetime.fromtimestamp(began.decision.now_ms // 1000, UTC),
        state=vault.open(began.event.state),
        results=tuple(_results(story, run, vault)),
        read=_read(story, run, vault),
        answers=tuple(_answers(decisions, run, vault)),
    )


def given_in_trace(run: Run) -> Given:
    """A trace has no facts or notes, and holds each result as text."""
    results = (
        Recorded(it.tool, it.arguments, _parsed(it.result))
        if it.status == "ok"
        else Recorded(it.tool, it.arguments, refused=it.result or "")
        for it in run.steps
        if it.status in ("ok", "refused")
    )
    return Given(goal=run.goal, agent=run.agent or "agent", results=tuple(results))


def joined(givens: Sequence[Given]) -> Given:
    """The first, with each call and passage that only the others have."""
    results, read = list[Recorded](), dict[str, tuple[Passage, ...]]()
    for given in givens:
        known = {digest([it.tool, it.arguments]) for it in results}
        results += [it for it in given.results if digest([it.tool, it.arguments]) not in known]
        for source, passages in given.read.items():
            read[source] = tuple(dict.fromkeys([*read.get(source, ()), *passages]))
    return msgspec.structs.replace(givens[0], results=tuple(results), read=read)


def public(arguments: dict[str, Any]) -> dict[str, Any]:
    """Less the secret ones, whose tokens differ in every session."""
    return {name: value for name, value in arguments.items() if HIDDEN not in str(value)}


def _results(story: Story, run: Run, vault: Vault) -> Iterator[Recorded]:
    for op in map(story.op, story.lives):
        if is_within(op.task, run) and op.tool != NOTIFY:
            receipt = getattr(story.last(op.key, e.Executed), "event", None)
            reason = str(vault.open(op.reason) or "")
            recorded = Recorded(
                op.tool,
                public(vault.open(op.args)),
                result=vault.open(op.result),
                facts=vault.open(op.facts),
                notes=tuple(map(tuple, vault.open(receipt and receipt.notes) or ())),
                refused=reason if op.status in ("failed", "bounced") else None,
                rejected=reason if op.status == "rejected" else None,
            )
            # A read that never ran has no result to give.
            if op.safety != "read" or op.status in ("executed", "failed", "rejected"):
                yield recorded


def _answers(decisions: Sequence[Decision], run: Run, vault: Vault) -> Iterator[str]:
    questions = set()
    for event in (moment.event for moment in moments(decisions)):
        match event:
            case TaskStopped() if event.cause in QUESTIONS and is_within(event.task, run):
                questions.add(event.stop)
            case TaskExtended() if event.stop in questions:
                yield str(vault.open(event.note) or "")


def _read(story: Story, run: Run, vault: Vault) -> dict[str, tuple[Passage, ...]]:
    """From the built-in loop's query artifacts. Others may have any shape, and are passed over."""
    read: dict[str, dict[Passage, None]] = {}
    for artifact in (moment.event for moment in story.artifacts.values()):
        assert isinstance(artifact, ArtifactRecorded)
        if artifact.kind == "query" and is_within(artifact.task, run):
            body = vault.open(artifact.body)
            for hit in body["read"] if isinstance(body["read"], list) else ():
                match hit:
                    case {"id": str(name), "text": str(text)}:
                        passage = Passage(name, text, bool(hit.get("untrusted")))
                        read.setdefault(body["source"], {})[passage] = None
    return {source: tuple(passages) for source, passages in read.items()}


def _parsed(text: str | None) -> Any:
    try:
        return msgspec.json.decode(text or "null")
    except msgspec.DecodeError:
        return text
