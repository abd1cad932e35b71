"""Events in the life of an operation. A `due_ms` sets its timer."""

from typing import Annotated, Literal

from msgspec import field

from remit.schemas.control import Safety
from remit.schemas.envelopes import Payload
from remit.schemas.model import Event, Since, schema
from remit.schemas.routing import Routing

# What a reader of format 1 knows, and so all that `Skipped` may say.
ReleasedStatus = Literal[
    "proposed",
    "fetching",
    "pending",
    "reserving",
    "approved",
    "executing",
    "ambiguous",
    "executed",
    "failed",
    "denied",
    "rejected",
    "expired",
    "withdrawn",
]
Status = Literal[ReleasedStatus, "waiting", "accepted", "bounced"]


@schema(200)
class Proposed(Event, frozen=True, kw_only=True):
    """An operation exists. An undo names the operation that it `undoes`."""

    key: str
    agent: str
    task: str
    run: int
    name: str
    tool: str
    tool_version: str
    safety: Safety
    args: Payload
    fingerprint: bytes
    proposer: str
    on_behalf_of: str | None = None
    grant: str = ""
    correlation: str | None = None
    undoes: str | None = None
    confidence: float | None = None
    currencies: Annotated[dict[str, str], Since(2)] = field(default_factory=dict)


@schema(201)
class Skipped(Event, frozen=True, kw_only=True):
    """An operation was proposed again. Nothing is done again; this is how it stands."""

    key: str
    run: int
    status: ReleasedStatus
    rule: str
    roles: tuple[str, ...]
    binding: str
    result: Payload | None
    reason: Payload | None
    edited_args: Payload | None
    escalated: bool
    attempt: int
    role_sets: Annotated[tuple[tuple[str, ...], ...], Since(2)] = ()
    routing: Annotated[Routing | None, Since(2)] = None


@schema(202)
class FactsOrdered(Event, frozen=True):
    """A worker is asked for the facts. Only an answer to this `round` counts."""

    key: str
    round: int
    due_ms: int


@schema(203)
class FactsFetched(Event, frozen=True):
    """The facts that policy and approvers see."""

    key: str
    facts: Payload
    fingerprint: bytes


@schema(204)
class Held(Event, frozen=True, kw_only=True):
    """Policy wants a human in one of `roles`. `binding` stands for all that they must see.

    If one approval will not be enough, each of `role_sets` is a set of roles that would be.
    """

    key: str
    rule: str
    reason: Payload | None
    roles: tuple[str, ...]
    binding: str
    expires_ms: int
    due_ms: int
    role_sets: Annotated[tuple[tuple[str, ...], ...], Since(2)] = ()


@schema(205)
class Approved(Event, frozen=True):
    """A human approved, in one role. They may have held only a `deputy` role, or been lent one."""

    key: str
    role: str
    by: str
    deputy: Annotated[str, Since(2)] = ""
    lent_by: Annotated[str, Since(2)] = ""  # the key of someone who is away


@schema(206)
class Edited(Event, frozen=True):
    """A human changed the arguments, or a `system:` actor wrote them as the tool reads them.

    Earlier approvals lapse.
    """

    key: str
    args: Payload
    fingerprint: bytes
    by: str

    @property
    def is_by_a_human(self) -> bool:
        return not self.by.startswith("system:")


@schema(207)
class ApprovalsVoided(Event, frozen=True):
    """The facts are no longer those that were approved."""

    key: str


@schema(208)
class Authorised(Event, frozen=True):
    """Policy permits the operation under `rule`, and its cost counts as spent."""

    key: str
    rule: str
    cost: int


@schema(209)
class Dispatched(Event, frozen=True):
    """The operation waits for a worker, or with `halted` for a human to resume."""

    key: str
    due_ms: int
    halted: bool = False


@schema(210)
class AttemptGranted(Event, frozen=True, kw_only=True):
    """One worker may send the write once, before the deadline."""

    key: str
    attempt: int
    claim: str
    worker: str
    granted_ms: int
    deadline_ms: int
    due_ms: int


@schema(211)
class AttemptFailed(Event, frozen=True):
    """An attempt certainly did not happen, and another follows. An unsent one is not `counted`."""

    key: str
    attempt: int
    reason: Payload
    due_ms: int
    counted: bool = True


@schema(212)
class BecameAmbiguous(Event, frozen=True):
    """Nobody knows whether an attempt happened."""

    key: str
    attempt: int
    reason: Payload
    due_ms: int


@schema(213)
class ProbeOrdered(Event, frozen=True):
    """A worker is asked to look at the receiver. Only a `conclusive` probe can prove absence."""

    key: str
    attempt: int
    conclusive: bool
    due_ms: int


@schema(214)
class ProbeAnswered(Event, frozen=True):
    """A probe settled nothing."""

    key: str
    attempt: int
    outcome: str
    reason: Payload


@schema(215)
class Resolved(Event, frozen=True):
    """A human settled an ambiguous attempt."""

    key: str
    attempt: int
    happened: bool
    by: str


@schema(216)
class Executed(Event, frozen=True, kw_only=True):
    """The receipt: the operation happened, and this is how Remit knows."""

    key: str
    tool: str
    attempt: int
    result: Payload
    evidence: Literal["report", "probe", "human", "kernel"]
    notes: Payload | None = None
    untrusted: bool = False


@schema(217)
class Failed(Event, frozen=True):
    """The operation certainly did not happen, and will not be tried again."""

    key: str
    reason: Payload


@schema(218)
class Denied(Event, frozen=True):
    """Policy, a grant or a limit said no."""

    key: str
    rule: str
    reason: Payload | None = None


@schema(219)
class Rejected(Event, frozen=True):
    """A human said no."""

    key: str
    reason: Payload
    by: str


@schema(220)
class Expired(Event, frozen=True):
    """Nobody answered in time."""

    key: str


@schema(221)
class Withdrawn(Event, frozen=True):
    """The proposal was taken back."""

    key: str
    by: str


@schema(222)
class Escalated(Event, frozen=True):
    """Remit cannot move the operation on without a human."""

    key: str
    cause: Literal["ambiguous", "no_worker", "undo_failed", "no_undo"]
    reason: Payload
    due_ms: int | None


@schema(223)
class Reminded(Event, frozen=True):
    """A human is still needed."""

    key: str
    due_ms: int


@schema(224)
class DuplicateDetected(Event, frozen=True):
    """An incident: `attempt` landed although another attempt had been taken for the effect."""

    key: str
    attempt: int


@schema(227)
class DuplicateDismissed(Event, frozen=True):
    """A human closed the incident. What landed stays on the record."""

    key: str
    by: str
    note: Payload | None


@schema(225)
class Noted(Event, frozen=True):
    """The session's notes, whole, after a receipt changed them."""

    notes: Payload


@schema(226)
class UndoRequested(Event, frozen=True):
    """A human asked to reverse `key`, and with `whole_task` every earlier write of its task."""

    key: str
    undo_key: str
    whole_task: bool


@schema(803, since=2)
class FactsRechecked(Event, frozen=True):
    """The facts were fetched again before an attempt. If they `changed`, the new ones follow."""

    key: str
    round: int
    changed: bool


@schema(804, since=2)
class ApprovalLapsed(Event, frozen=True):
    """One human's approval no longer counts, since their key could not give it now."""

    key: str
    by: str
    why: str


@schema(805, since=2)
class UntrustedErrorSeen(Event, frozen=True):
    """An untrusted tool failed with text of its own, so the session counts as untrusted."""

    key: str
