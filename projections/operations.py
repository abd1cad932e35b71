"""The operations view: all that an approval card or `remit show` says about an operation."""

from collections.abc import Callable, Sequence
from typing import Any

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
from remit.schemas.settlements import Accepted, BecameOverdue, Bounced, Confirmed
from remit.schemas.upcasts import Upcast
from remit.schemas.waits import Deferred


class Approval(msgspec.Struct, array_like=True, gc=False):
    role: str
    by: str
    at_ms: int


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

    settled_through: str | None = None  # callback, poll or human, if it finished later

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


def _end(op: OperationRecord, reason: Payload | None) -> None:
    op.reason, op.cost = reason, 0


def _close(op: OperationRecord, number: int, outcome: str, reason: Payload | None = None) -> None:
    for attempt in op.attempts:
        if attempt.number == number:
            attempt.outcome, attempt.ended_ms, attempt.reason = outcome, op.updated_ms, reason


def _facts_fetched(op: OperationRecord, event: e.FactsFetched, _: Outline) -> None:
    op.facts = event.facts


def _held(op: OperationRecord, event: e.Held, decision: Outline) -> None:
    op.rule, op.reason, op.policy_version = event.rule, event.reason, decision.policy_version
    op.roles, op.binding, op.expires_ms, op.cost = event.roles, event.binding, event.expires_ms, 0
    op.role_sets = event.role_sets


def _deferred(op: OperationRecord, event: Deferred, _: Outline) -> None:
    op.rule, op.reason, op.policy_version = event.rule, event.reason, event.policy_version
    op.roles, op.role_sets, op.cost = (), (), 0


def _approved(op: OperationRecord, event: e.Approved, decision: Outline) -> None:
    op.approvals += (Approval(event.role, event.by, decision.now_ms),)
    op.edit_refusal = None


def _edited(op: OperationRecord, event: e.Edited, _: Outline) -> None:
    if event.is_by_a_human:
        op.earlier_editor = op.edited_by
        op.proposed_args, op.edited_by = op.proposed_args or op.args, event.by
    op.args, op.approvals = event.args, ()


def _edit_refused(op: OperationRecord, event: EditRefused, _: Outline) -> None:
    op.args, op.facts, op.approvals, op.edit_refusal = event.args, event.facts, (), event.reason
    op.edited_by = op.earlier_editor
    op.proposed_args = op.proposed_args if event.is_edited else None


def _upcast(op: OperationRecord, event: Upcast, _: Outline) -> None:
    op.tool_version, op.args = event.tool_version, event.args


def _voided(op: OperationRecord, event: e.ApprovalsVoided, _: Outline) -> None:
    op.approvals = ()


def _lapsed(op: OperationRecord, event: e.ApprovalLapsed, _: Outline) -> None:
    op.approvals = tuple(each for each in op.approvals if each.by != event.by)


def _authorised(op: OperationRecord, event: e.Authorised, decision: Outline) -> None:
    op.rule, op.reason, op.policy_version = event.rule, None, decision.policy_version
    op.roles, op.role_sets, op.cost = (), (), event.cost


def _dispatched(op: OperationRecord, event: e.Dispatched, _: Outline) -> None:
    op.halted = event.halted


def _granted(op: OperationRecord, event: e.AttemptGranted, _: Outline) -> None:
    op.attempts += (Attempt(event.attempt, event.worker, event.granted_ms, event.deadline_ms),)


def _attempt_failed(op: OperationRecord, event: e.AttemptFailed, _: Outline) -> None:
    _close(op, event.attempt, "failed", event.reason)
    op.reason = event.reason


def _doubted(op: OperationRecord, event: e.BecameAmbiguous, _: Outline) -> None:
    _close(op, event.attempt, "ambiguous", event.reason)
    op.reason = event.reason


def _resolved(op: OperationRecord, event: e.Resolved, _: Outline) -> None:
    op.settled_by = event.by


def _executed(op: OperationRecord, event: e.Executed, _: Outline) -> None:
    _close(op, event.attempt, "executed")
    op.result, op.evidence, op.reason = event.result, event.evidence, None


def _accepted(op: OperationRecord, event: Accepted, _: Outline) -> None:
    _close(op, event.attempt, "accepted")
    op.result, op.reason, op.expires_ms = event.result, None, event.expires_ms


def _overdue(op: OperationRecord, *_: object) -> None:
    op.escalated = "overdue"


def _settled(op: OperationRecord, event: Confirmed | Bounced, _: Outline) -> None:
    if type(event) is Bounced:
        _close(op, op.attempt, "bounced", event.reason)
    elif op.status == "bounced":
        return
    op.settled_through = event.source
    op.settled_by = event.by if event.source == "human" else op.settled_by


def _failed(op: OperationRecord, event: e.Failed, _: Outline) -> None:
    if op.status in ("executing", "ambiguous"):
        _close(op, op.attempt, "failed", event.reason)
    _end(op, event.reason)


def _denied(op: OperationRecord, event: e.Denied, decision: Outline) -> None:
    _end(op, event.reason)
    op.rule, op.policy_version = event.rule, decision.policy_version


def _rejected(op: OperationRecord, event: e.Rejected, _: Outline) -> None:
    _end(op, event.reason)
    op.settled_by = event.by


def _withdrawn(op: OperationRecord, event: e.Withdrawn, _: Outline) -> None:
    _end(op, None)
    op.settled_by = event.by


def _escalated(op: OperationRecord, event: e.Escalated, _: Outline) -> None:
    op.escalated, op.reason = event.cause, event.reason


def _user_checked(op: OperationRecord, event: UserChecked, _: Outline) -> None:
    op.verified_by = event.verified_by


def _undo_requested(op: OperationRecord, event: e.UndoRequested, _: Outline) -> None:
    op.undo = event.undo_key


_FOLDS: dict[type[Event], Callable[[OperationRecord, Any, Outline], None]] = {
    **dict.fromkeys(TRANSITIONS, lambda *_: None),  # some change nothing but the status
    e.FactsFetched: _facts_fetched,
    e.Held: _held,
    Deferred: _deferred,
    e.Approved: _approved,
    e.Edited: _edited,
    Upcast: _upcast,
    EditRefused: _edit_refused,
    e.ApprovalsVoided: _voided,
    e.ApprovalLapsed: _lapsed,
    e.Authorised: _authorised,
    e.Dispatched: _dispatched,
    e.AttemptGranted: _granted,
    e.AttemptFailed: _attempt_failed,
    e.BecameAmbiguous: _doubted,
    e.Resolved: _resolved,
    e.Executed: _executed,
    Accepted: _accepted,
    BecameOverdue: _overdue,
    Confirmed: _settled,
    Bounced: _settled,
    e.Failed: _failed,
    e.Denied: _denied,
    e.Rejected: _rejected,
    e.Expired: lambda op, *_: _end(op, None),
    e.Withdrawn: _withdrawn,
    e.Escalated: _escalated,
    e.DuplicateDetected: lambda op, event, _: _close(op, event.attempt, "duplicate"),
    e.UndoRequested: _undo_requested,
    UserChecked: _user_checked,
}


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
    )


class Operations(Projection[OperationRecord]):
    name, version, wants = "operations", 2, types([e.Proposed, *_FOLDS])
    load = staticmethod(msgspec.msgpack.Decoder(OperationRecord).decode)  # type: ignore[assignment]
    dump = staticmethod(msgspec.msgpack.Encoder().encode)  # type: ignore[assignment]

    def keys(self, steps: Sequence[Step]) -> set[str]:
        events = [event for step in steps for event in step.events]
        new = {event.key for event in events if type(event) is e.Proposed}
        return {event.key for event in events if type(event) in _FOLDS} - new

    def fold(self, rows: dict[str, OperationRecord], step: Step) -> None:
        decision = step.decision
        for event in step.events:
            if fold := _FOLDS.get(type(event)):
                op = rows[event.key]
                op.updated_ms = decision.now_ms
                fold(op, event, decision)
                if (status := status_after(op.status, event)) != op.status:
                    op.status, op.escalated = status, None
                    op.halted = type(event) is e.Dispatched and event.halted
                    op.ended_ms = op.updated_ms if status in FINAL else None
            elif type(event) is e.Proposed:
                rows[event.key] = _proposed(event, decision)

    def entries(self, key: str, row: OperationRecord) -> tuple[str, ...]:
        return entry("key", key), entry("session", row.session, sortable(row.sequence), key)
