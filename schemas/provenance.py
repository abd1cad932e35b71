"""What an agent's work rests on, what it says of it, how it turned out, and dry runs."""

from typing import Annotated, Literal

import msgspec

from remit.schemas.envelopes import Payload
from remit.schemas.hashing import digest
from remit.schemas.model import Event, Intent, Name, schema

ArtifactKind = Literal["query", "derived"]
Basis = Literal["observed", "inferred", "asserted"]
RunOutcome = Literal["success", "failure", "rollback", "incident"]
Confidence = Annotated[float, msgspec.Meta(ge=0, le=1)]


def artifact_id(kind: ArtifactKind, body: Payload, inputs: tuple[str, ...]) -> str:
    """From the stored bytes, so anyone can check it, and it gives nothing away once erased."""
    return digest("remit.artifact", kind, body.digest, *inputs)[:16].hex()


@schema(500)
class RecordArtifact(Intent, frozen=True):
    """Keep what was read or decided. `inputs` are artifact ids and operation keys."""

    task: Name
    run: int
    kind: ArtifactKind
    body: Payload
    inputs: tuple[Name, ...] = ()


@schema(501)
class Remark(Intent, frozen=True, kw_only=True):
    """An agent adds a step of its own to its run's trajectory."""

    task: Name
    run: int
    kind: Literal["note", "summary"]
    basis: Basis
    body: Payload
    confidence: Confidence | None = None
    rests_on: tuple[Name, ...] = ()


@schema(502)
class AttachOutcome(Intent, frozen=True):
    """Someone other than the agent says how a task, or its operation `key`, turned out."""

    agent: Name
    task: Name
    outcome: RunOutcome
    note: Payload
    key: Name | None = None


@schema(503)
class Rehearse(Intent, frozen=True):
    """Ask what a list of calls would meet. Nothing is proposed, reserved or sent."""

    task: Name
    run: int
    calls: Payload


@schema(504)
class ReadLimit(Intent, frozen=True):
    """To a limit's session: how much of this period is used?"""

    period: Name


@schema(505)
class ArtifactRecorded(Event, frozen=True, kw_only=True):
    """A new artifact in the session."""

    id: str
    agent: str
    task: str
    run: int
    kind: ArtifactKind
    body: Payload
    inputs: tuple[str, ...]


@schema(506)
class Cited(Event, frozen=True):
    """The artifacts and operations that a proposal says it rests on."""

    key: str
    rests_on: tuple[str, ...]


@schema(507)
class Remarked(Event, frozen=True, kw_only=True):
    """A step that the agent vouches for, and Remit does not."""

    agent: str
    task: str
    run: int
    kind: Literal["note", "summary"]
    basis: Literal["inferred", "asserted"]
    body: Payload
    confidence: float | None
    rests_on: tuple[str, ...]


@schema(508)
class OutcomeAttached(Event, frozen=True, kw_only=True):
    """How a task turned out. With an `operation`, that is the one which it concerns."""

    agent: str
    task: str
    run: int
    outcome: RunOutcome
    note: Payload
    operation: str | None
    by: str


@schema(509)
class Rehearsed(Event, frozen=True):
    """The answer to `Rehearse`."""

    agent: str
    task: str
    run: int
    forecasts: Payload


@schema(510)
class LimitRead(Event, frozen=True):
    """The answer to `ReadLimit`."""

    period: str
    used: int
