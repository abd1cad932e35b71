"""From an agent's claim that a task is done to the verdict on it."""

from typing import Literal

from remit.schemas.control import Safety
from remit.schemas.envelopes import Payload
from remit.schemas.model import Event, Intent, Model, Name, schema

BUILT_IN = "remit.built-in"


class ReceiptCopy(Model, frozen=True, kw_only=True):
    """An executed operation, as a verifier is shown it."""

    key: str
    step: str
    tool: str
    safety: Safety
    args: Payload
    result: Payload
    undone: bool


@schema(450)
class Dossier(Model, frozen=True, kw_only=True):
    """The brief of a `verify` order: the claim, and one page of receipts, the newest first.

    A page after the first names its `start`, which was the `rest` of the page before.
    """

    verifier: str
    claim: int
    parent: str | None
    summary: Payload
    state: Payload | None
    previous_state: Payload | None
    start: str | None
    receipts: tuple[ReceiptCopy, ...]
    rest: str | None


@schema(418)
class TurnPage(Intent, frozen=True):
    """A worker asks for the next page of a dossier."""

    agent: Name
    task: Name
    claim: int
    start: Name


@schema(419)
class ReportVerdict(Intent, frozen=True):
    """What a verifier found. If that is `unknown`, `reasons` holds its error."""

    agent: Name
    task: Name
    claim: int
    outcome: Literal["passed", "failed", "unknown"]
    reasons: Payload | None
    evidence: Payload | None


@schema(420)
class CompletionClaimed(Event, frozen=True, kw_only=True):
    """The agent says that the task is done, and proposes its own new `state`."""

    agent: str
    task: str
    run: int
    claim: int
    verifier: str
    summary: Payload
    state: Payload | None


@schema(421)
class VerdictAwaited(Event, frozen=True):
    """A claim waits for its verifier, which has been `ordered` once more, or has `erred`."""

    agent: str
    task: str
    due_ms: int
    ordered: bool = False
    erred: Payload | None = None


@schema(422)
class VerdictGiven(Event, frozen=True, kw_only=True):
    """The verdict on a claim. `verifier` is `remit.built-in` if Remit's own checks gave it."""

    agent: str
    task: str
    claim: int
    verifier: str
    passed: bool
    reasons: Payload | None
    evidence: Payload | None


@schema(423)
class VerdictRecalled(Event, frozen=True):
    """A finished task was claimed again. This is the verdict that it passed with."""

    agent: str
    task: str
    verifier: str
    evidence: Payload | None


@schema(424)
class StateCommitted(Event, frozen=True):
    """The agent's new state in this session. Only a passed verdict makes one."""

    agent: str
    task: str
    version: int
    state: Payload
