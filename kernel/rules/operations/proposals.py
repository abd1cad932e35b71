"""An agent proposes a call, or takes one back."""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.operations import arguments, notes, pipeline
from remit.kernel.rules.operations.endings import end
from remit.kernel.rules.shared import access
from remit.kernel.rules.tasks import guardrails, provenance
from remit.kernel.state.rows import UNSENT, Op
from remit.schemas.control import NOTIFY
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.hashing import operation_key
from remit.schemas.intents import Propose, Withdraw
from remit.schemas.operations import Proposed, ReleasedStatus, Skipped, Status, Withdrawn
from remit.schemas.settlements import Restated

MAX_OPERATIONS = 1_000_000
MAX_IN_FLIGHT = 1_000


@answers(Propose)
def propose(draft: Draft, command: Propose) -> None:
    task = access.running_task(draft, command.task, command.run)
    session = draft.session
    key = operation_key(draft.rules.namespace, session.name, task.agent, task.name, command.name)
    draft.opened.fingerprint(command.args)  # refuses what is not canonical
    if earlier := session.find(Op, key):
        if guardrails.admit_repeat(draft, task, earlier):
            _repeat(draft, command, earlier)
        return

    _require_room(draft)
    tool = draft.control.manifest.tools.get(command.tool)
    if tool is None or tool.is_undo or command.tool == NOTIFY:
        raise RefusalError(Refusal.UNKNOWN_TOOL, f"{command.tool} is not applied; see: remit plan")
    args = arguments.admitted(draft, tool, command.args)
    fingerprint = arguments.fingerprint_of(draft, tool, command.args)
    if not guardrails.admit_call(draft, task, command, fingerprint):
        return
    draft.emit(
        Proposed(
            key=key,
            agent=task.agent,
            task=task.name,
            run=task.run,
            name=command.name,
            tool=command.tool,
            tool_version=tool.spec.version,
            safety=tool.spec.safety,
            currencies=tool.currencies if draft.control.has_switched else {},
            args=args,
            fingerprint=fingerprint,
            proposer=draft.by.actor,
            on_behalf_of=task.on_behalf_of,
            grant=draft.by.key_id,
            correlation=draft.command.correlation,
            confidence=command.confidence,
        )
    )
    provenance.cite(draft, key, command.rests_on)
    pipeline.consider(draft, draft.op(key))


def _repeat(draft: Draft, command: Propose, op: Op) -> None:
    require(
        command.tool == op.tool and arguments.is_same_call(draft, op, command.args),
        Refusal.KEY_CONFLICT,
        f"step {op.name} was already proposed with another tool or other arguments; "
        "a different call needs a different step name",
    )
    draft.emit(
        Skipped(
            key=op.key,
            run=command.run,
            status=_as_released(op.status),
            rule=op.rule,
            roles=op.roles,
            binding=op.binding,
            result=op.result,
            reason=op.reason,
            edited_args=op.args if op.is_edited else None,
            escalated=op.escalated,
            attempt=op.attempt,
            role_sets=op.role_sets if op.status == "pending" else (),
            routing=op.routing if op.status == "pending" else None,
        )
    )
    if op.status == "waiting" or op.status == "accepted" or op.status == "bounced":
        draft.emit(Restated(op.key, op.status))


def _as_released(status: Status) -> ReleasedStatus:
    """An older client acts rightly on these words: it gives up on a bounce, and otherwise waits."""
    if status == "waiting":
        return "approved"
    if status == "accepted":
        return "executing"
    return "failed" if status == "bounced" else status


def _require_room(draft: Draft) -> None:
    head = draft.session.head
    if head.operations >= MAX_OPERATIONS or notes.are_full(head):
        most = f"{MAX_OPERATIONS:,} operations and {notes.MAX_BYTES:,} bytes of notes"
        raise RefusalError(Refusal.SESSION_FULL, f"a session holds {most}")
    if head.in_flight >= MAX_IN_FLIGHT:
        most = f"{MAX_IN_FLIGHT:,} open operations"
        raise RefusalError(Refusal.TOO_MANY_IN_FLIGHT, f"a session may have {most}")


@answers(Withdraw)
def withdraw(draft: Draft, command: Withdraw) -> None:
    op = draft.op(command.key)
    is_sagas = op.undoes and op.is_in_an_agents_name  # it is not the agent's to take back
    if is_sagas or draft.by.actor not in (op.proposer, op.on_behalf_of):
        access.require_operator(draft)
    elif draft.by.is_human:
        access.require_human(draft)
    elif command.run > 1 or draft.control.has_switched:  # an older client always says run 1
        access.running_task(draft, op.task, command.run)
    else:
        access.require_agent(draft)
    require(op.status in UNSENT, Refusal.NOT_WITHDRAWABLE, f"it is {op.status}")
    end(draft, op, Withdrawn(op.key, draft.by.actor))
