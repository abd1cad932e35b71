"""Telling humans that they are needed.

A notice is an operation of its own, so it is leased and sent like any other write, and a rewind
repeats none. It names the operation and carries none of its data.
"""

from typing import Literal

from remit.kernel.drafting.draft import Draft
from remit.kernel.rules.shared import dispatch
from remit.kernel.state.rows import Op
from remit.schemas.control import NOTIFY
from remit.schemas.hashing import Json, digest
from remit.schemas.keys import DECIDER
from remit.schemas.operations import Authorised, Escalated, Proposed, Reminded

Kind = Literal["pending", "ambiguous", "escalated", "duplicate", "overdue", "bounced"]


def next_reminder(draft: Draft) -> int:
    assert draft.control.applied, "an operation exists, so an app was applied"
    return draft.now_ms + draft.control.applied.remind_ms


def escalate(
    draft: Draft,
    op: Op,
    cause: Literal["ambiguous", "no_worker", "undo_failed"],
    reason: str,
    due_ms: int | None,
) -> None:
    draft.emit(Escalated(op.key, cause, draft.say(reason), due_ms))
    notify(draft, draft.op(op.key), "escalated")


def remind(draft: Draft, op: Op, kind: Kind) -> None:
    due_ms = next_reminder(draft)
    draft.emit(Reminded(op.key, min(due_ms, op.expires_ms) if kind == "pending" else due_ms))
    notify(draft, draft.op(op.key), kind)


def notify(draft: Draft, op: Op, kind: Kind) -> None:
    if not op.is_notice:
        about = {"key": op.key, "step": op.name, "tool": op.tool, "roles": list(op.roles)}
        send(draft, op.agent, op.task, {"kind": kind, "reminder": op.reminders} | about)


def send(draft: Draft, agent: str, task: str, notice: dict[str, Json]) -> None:
    tool = draft.control.manifest.tools.get(NOTIFY)
    if tool is None:
        return
    session = draft.session
    place = f"{session.chain.sequence + 1}.{len(draft.events)}"
    key = digest("remit.notice", draft.rules.namespace, session.name, place)[:16].hex()
    where = {"session": session.name, "agent": agent, "task": task, "at_ms": draft.now_ms}
    args = draft.opened.wrap({"notice": notice | where}, None)
    draft.emit(
        Proposed(
            key=key,
            agent=agent,
            task=task,
            run=0,
            name=f"{notice['kind']} notice",
            tool=NOTIFY,
            tool_version=tool.spec.version,
            safety="external",
            args=args,
            fingerprint=args.digest,
            proposer=DECIDER,
        )
    )
    draft.emit(Authorised(key, "notice", 0))
    dispatch.hint(draft, draft.op(key))
