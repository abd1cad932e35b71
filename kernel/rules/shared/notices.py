"""Telling humans that they are needed.

A notice is an operation of its own, so it is leased and sent like any other write, and a rewind
repeats none. It names the operation, and carries none of its data unless its channel asks for a
brief. Each channel gets an operation, so that one which fails makes no other repeat itself.
"""

from typing import Literal

from msgspec.structs import replace

from remit.kernel.drafting.draft import Draft
from remit.kernel.rules.shared import briefs, dispatch
from remit.kernel.state.rows import Op
from remit.schemas.control import NOTIFY, TERSE
from remit.schemas.hashing import Json, digest
from remit.schemas.keys import DECIDER
from remit.schemas.operations import Authorised, Escalated, Proposed, Reminded

Kind = Literal["pending", "ambiguous", "escalated", "duplicate", "overdue", "bounced"]


def next_reminder(draft: Draft, held: Op | None = None) -> int:
    """For a call that is `held`, one also comes when a deputy's turn does."""
    assert draft.control.applied, "an operation exists, so an app was applied"
    turns = (it.from_ms for it in held.routing.deputies) if held and held.routing else ()
    usual_ms = draft.now_ms + draft.control.applied.remind_ms
    return min([usual_ms, *(from_ms for from_ms in turns if from_ms > draft.now_ms)])


def escalate(
    draft: Draft,
    op: Op,
    cause: Literal["ambiguous", "no_worker", "undo_failed", "no_undo"],
    reason: str,
    due_ms: int | None,
) -> None:
    draft.emit(Escalated(op.key, cause, draft.say(reason), due_ms))
    notify(draft, draft.op(op.key), "escalated")


def remind(draft: Draft, op: Op, kind: Kind) -> None:
    due_ms = next_reminder(draft, op if kind == "pending" else None)
    draft.emit(Reminded(op.key, min(due_ms, op.expires_ms) if kind == "pending" else due_ms))
    notify(draft, draft.op(op.key), kind)


def notify(draft: Draft, op: Op, kind: Kind) -> None:
    if not op.is_notice:
        is_briefed = kind == "pending" and _briefed_channels(draft)
        brief = briefs.of_question(draft, op) if is_briefed else {}
        send(draft, op.agent, op.task, _about(op, kind), brief)


def answered(draft: Draft, was: Op) -> None:
    """Tell those who were asked to approve it that they are no longer needed."""
    if not (was.roles and (channels := _briefed_channels(draft))):
        return
    op, by = draft.op(was.key), [draft.by.actor]
    if op.status not in ("rejected", "withdrawn"):
        by = [] if op.is_final else [it.by for it in op.approvals]
    fate = op.status if op.is_final else "approved" if by else "permitted"
    outcome = {"outcome": fate, "by": by, "rule": op.rule}
    asked = replace(was, roles=tuple(sorted({*was.roles, *(it.role for it in was.approvals)})))
    told = briefs.who_else_is_asked(draft, asked) | _about(asked, "answered") | outcome
    for channel in channels:
        _propose(draft, op.agent, op.task, told | {"channel": channel})


def send(draft: Draft, agent: str, task: str, notice: dict[str, Json], brief: Json = None) -> None:
    if tool := draft.control.manifest.tools.get(NOTIFY):
        for channel in tool.spec.channels or (TERSE,):
            more = {} if channel == TERSE else (brief or {}) | {"channel": channel}
            _propose(draft, agent, task, notice | more)


def _about(op: Op, kind: str) -> dict[str, Json]:
    about = {"key": op.key, "step": op.name, "tool": op.tool, "roles": list(op.roles)}
    return {"kind": kind, "reminder": op.reminders} | about


def _briefed_channels(draft: Draft) -> list[str]:
    tool = draft.control.manifest.tools.get(NOTIFY)
    return [it for it in tool.spec.channels if it != TERSE] if tool else []


def _propose(draft: Draft, agent: str, task: str, notice: dict[str, Json]) -> None:
    session, tool = draft.session, draft.control.manifest.tools[NOTIFY]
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
