"""The operations view: all that an approval card or `remit show` says about an operation."""

from collections.abc import Sequence

import msgspec

from remit.kernel.state.lifecycle import TRANSITIONS, status_after
from remit.kernel.state.rows import FINAL
from remit.projections.projection import Outline, Projection, Step, entry, sortable, types
from remit.schemas import operations as e
from remit.schemas.control import NOTIFY, Safety
from remit.schemas.delegation import UserChecked
from remit.schemas.edits import EditRefused
from remit.schemas.envelopes import Payload
from remit.schemas.model import Event
from remit.schemas.routing import Routed, Routing
from remit.schemas.sagas import LeftStanding
from remit.schemas.settlements import Accepted, BecameOverdue, Bounced, Confirmed
from remit.schemas.upcasts import Upcast
from remit.schemas.waits import Deferred


class Approval(msgspec.Struct, array_like=True, gc=False):
    role: str
    by: str
    at_ms: int
    deputy: str = ""  # the role that they held in its place
    lent_by: str = ""  # the key of the human for whom they stood in


class Attempt(msgspec.Struct, array_like=True, gc=False):
    """`outcome` is executing, accepted, executed, bounced, failed, ambiguous or duplicate."""

    number: int
    worker: str
    granted_ms: int
    deadline_ms: int
    outcome: str = "executing"
    ended_ms: int | None = None
    reason: Payload | None = None


class OperationRecord(msgspec.Struct, array_like=True, gc=False):
    """Payloads are wrapped: open them with `Views.open`, or all at once with `Views.plain`."""

    key: str
    session: str
    sequence: int  # of the decision that proposed it
    agent: str
    task: str
    run: int
    name: str
    tool: str
    tool_version: str
    safety: Safety
    proposer: str
    on_behalf_of: str | None
    correlation: str | None
    undoes: str | None
    args: Payload
    proposed_ms: int
    updated_ms: int
    status: e.Status = "proposed"
    ended_ms: int | None = None
    proposed_args: Payload | None = None  # the agent's own, once a human has edited them
    edited_by: str | None = None
    facts: Payload | None = None
    rule: str = ""
    policy_version: str = ""
    reason: Payload | None = None
    roles: tuple[str, ...] = ()
    binding: str = ""
    expires_ms: int | None = None
    approvals: tuple[Approval, ...] = ()
    cost: int = 0
    halted: bool = False
    attempts: tuple[Attempt, ...] = ()
    result: Payload | None = None
    evidence: str | None = None
    settled_by: str | None = None  # who rejected, withdrew or resolved it
    escalated: str | None = None  # the cause
    undo: str | None = None
    verified_by: str | None = None  # the key that vouched for `on_behalf_of` when last checked
    role_sets: tuple[tuple[str, ...], ...] = ()  # each would be enough, if no one role is
    edit_refusal: Payload | None = None  # why the last edit was taken back
    earlier_editor: str | None = None  # who had edited it before `edited_by` did
    routing: Routing | None = None  # its deputies, and who may not approve it

    settled_through: str | None = None  # callback, poll or human, if it finished later
    currencies: dict[str, str] = {}  # by argument, or `facts.NAME`

    @property
    def attempt(self) -> int:
        """The latest attempt's number, which `resolve` asks for."""
        return self.attempts[-1].number if self.attempts else 0

    @property
    def is_notice(self) -> bool:
        return self.tool == NOTIFY

    @property
    def is_at_rest(self) -> bool:
        """It has ended, or will go on only with a human, the receiver or the end of a wait."""
        waits = self.status in ("pending", "waiting", "accepted") or self.escalated or self.halted
        return self.status in FINAL or bool(waits)


def _settle(op: OperationRecord, event: Confirmed | Bounced) -> None:
    op.settled_through = event.source
    op.settled_by = event.by if event.source == "human" else op.settled_by


def _close(op: OperationRecord, number: int, outcome: str, reason: Payload | None = None) -> None:
    for attempt in op.attempts:
        if attempt.number == number:
            attempt.outcome, attempt.ended_ms, attempt.reason = outcome, op.updated_ms, reason


def _apply(op: OperationRecord, event: Event, decision: Outline) -> None:
    """Change all but the status. The events that every write has come first, for speed."""
    match event:
        case e.Authorised():
            op.rule, op.reason, op.policy_version = event.rule, None, decision.policy_version
            op.roles, op.role_sets, op.cost = (), (), event.cost
        case e.Dispatched():
            op.halted = event.halted
        case e.AttemptGranted():
            attempt = Attempt(event.attempt, event.worker, event.granted_ms, event.deadline_ms)
            op.attempts += (attempt,)
        case e.Executed():
            _close(op, event.attempt, "executed")
            op.result, op.evidence, op.reason = event.result, event.evidence, None

        # Before it is sent.
        case e.FactsFetched():
            op.facts = event.facts
        case UserChecked():
            op.verified_by = event.verified_by
        case Upcast():
            op.tool_version, op.args = event.tool_version, event.args
        case Deferred():
            op.rule, op.reason, op.policy_version = event.rule, event.reason, event.policy_version
            op.roles, op.role_sets, op.cost = (), (), 0
        case e.Held():
            op.rule, op.reason = event.rule, event.reason
            op.policy_version, op.cost = decision.policy_version, 0
            op.roles, op.role_sets = event.roles, event.role_sets
            op.binding, op.expires_ms = event.binding, event.expires_ms
        case Routed():
            op.routing = event.routing
        case e.Approved():
            given = Approval(event.role, event.by, decision.now_ms, event.deputy, event.lent_by)
            op.approvals += (given,)
            op.edit_refusal = None
        case e.ApprovalsVoided():
            op.approvals = ()
        case e.ApprovalLapsed():
            op.approvals = tuple(each for each in op.approvals if each.by != event.by)
        case e.Edited():
            if event.is_by_a_human:
                op.earlier_editor = op.edited_by
                op.proposed_args, op.edited_by = op.proposed_args or op.args, event.by
            op.args, op.approvals = event.args, ()
        case EditRefused():
            op.args, op.facts, op.approvals = event.args, event.facts, ()
            op.edit_refusal, op.edited_by = event.reason, op.earlier_editor
            op.proposed_args = op.proposed_args if event.is_edited else None

        # After an attempt.
        case e.AttemptFailed() | e.BecameAmbiguous():
            outcome = "failed" if type(event) is e.AttemptFailed else "ambiguous"
            _close(op, event.attempt, outcome, event.reason)
            op.reason = event.reason
        case e.Escalated():
            op.escalated, op.reason = event.cause, event.reason
        case e.Resolved():
            op.settled_by = event.by
        case e.DuplicateDetected():
            _close(op, event.attempt, "duplicate")
        case e.UndoRequested():
            op.undo, op.escalated = event.undo_key, None
        case LeftStanding():
            op.escalated = None
        case Accepted():
            _close(op, event.attempt, "accepted")
            op.result, op.reason, op.expires_ms = event.result, None, event.expires_ms
        case BecameOverdue():
            op.escalated = "overdue"
        case Confirmed() if op.status != "bounced":
            _settle(op, event)
        case Bounced():
            _close(op, op.attempt, "bounced", event.reason)
            _settle(op, event)

        # It ends with no effect, and so costs nothing.
        case e.Failed():
            if op.status in ("executing", "ambiguous"):
                _close(op, op.attempt, "failed", event.reason)
            op.reason, op.cost = event.reason, 0
        case e.Denied():
            op.reason, op.cost = event.reason, 0
            op.rule, op.policy_version = event.rule, decision.policy_version
        case e.Rejected():
            op.reason, op.cost, op.settled_by = event.reason, 0, event.by
        case e.Withdrawn():
            op.reason, op.cost, op.settled_by = None, 0, event.by
        case e.Expired():
            op.reason, op.cost = None, 0


# Only these are decoded, so a new case above must be among them.
_APPLIED = frozenset(TRANSITIONS).union(
    [UserChecked, Upcast, e.Approved, e.ApprovalsVoided, e.ApprovalLapsed, e.Edited, EditRefused],
    [e.Escalated, e.Resolved, e.DuplicateDetected, e.UndoRequested, BecameOverdue, Confirmed],
    [Routed, LeftStanding],
)


def _proposed(event: e.Proposed, decision: Outline) -> OperationRecord:
    return OperationRecord(
        event.key,
        decision.session,
        decision.sequence,
        event.agent,
        event.task,
        event.run,
        event.name,
        event.tool,
        event.tool_version,
        event.safety,
        event.proposer,
        event.on_behalf_of,
        event.correlation,
        event.undoes,
        event.args,
        decision.now_ms,
        decision.now_ms,
        currencies=event.currencies,
    )


class Operations(Projection[OperationRecord]):
    name, version, wants = "operations", 2, types([e.Proposed, *_APPLIED])
    load = staticmethod(msgspec.msgpack.Decoder(OperationRecord).decode)  # type: ignore[assignment]

    def keys(self, steps: Sequence[Step]) -> set[str]:
        events = [event for step in steps for event in step.events]
        new = {event.key for event in events if type(event) is e.Proposed}
        return {event.key for event in events if type(event) in _APPLIED} - new

    def fold(self, rows: dict[str, OperationRecord], step: Step) -> None:
        decision = step.decision
        for event in step.events:
            if type(event) in _APPLIED:
                op = rows[event.key]
                op.updated_ms = decision.now_ms
                _apply(op, event, decision)
                if (status := status_after(op.status, event)) != op.status:
                    op.status, op.escalated = status, None
                    op.halted = type(event) is e.Dispatched and event.halted
                    op.ended_ms = op.updated_ms if status in FINAL else None
            elif type(event) is e.Proposed:
                rows[event.key] = _proposed(event, decision)

    def entries(self, key: str, row: OperationRecord) -> tuple[str, ...]:
        return entry("key", key), entry("session", row.session, sortable(row.sequence), key)
