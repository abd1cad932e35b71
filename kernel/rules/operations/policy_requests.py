"""Putting an operation to policy."""

from msgspec.structs import replace

from remit.kernel.drafting.opened import Opened
from remit.kernel.folds.forecasts import LatestForecast
from remit.kernel.rules.operations import notes, readings
from remit.kernel.rules.operations.amounts import cost_of
from remit.kernel.state.rows import Op, Task, row_key
from remit.kernel.state.session import Session
from remit.policy.cedar.policy import EVALUATION_ERROR, Judgement, Policy, Question
from remit.policy.contracts.cedar_types import Misfit
from remit.policy.contracts.times import clock_at
from remit.policy.control.state import Control
from remit.schemas.errors import RefusalError
from remit.schemas.keys import actor_of, name_of
from remit.schemas.rollout import SHADOW

_EFFECTS = ("go", "hold", "deny")  # from the mildest


def question(session: Session, op: Op, control: Control, opened: Opened) -> Question:
    """The time is that of the decision that is being made, or replayed."""
    head, tool = session.head, control.versions[op.tool_version]
    args, facts, now_ms = opened.value(op.args), opened.value(op.facts), session.stamp.now_ms
    noted = control.lineage.notes_as_named(opened.value(head.notes))
    context = {
        "args": tool.args.convert(args),
        "facts": tool.facts.convert(facts),
        "session": control.manifest.notes.convert(noted),
        "safety": tool.spec.safety,
        "surface": tool.spec.surface,
        "cost": cost_of(tool, op, opened),
        "spent": head.spent - op.cost,
        "repeats": op.repeats,
        "untrusted": head.untrusted,
        "edited": op.is_edited,
        "org": control.grants[op.grant].terms.org,
        "user": _user(op),
        "user_verified": op.verified_by is not None,
        "approved_without_passkey": any(it.lacks_passkey for it in op.approvals),
        "tool_version": op.tool_version,
        "past": readings.in_cedar(session, op, control),
        **clock_at(now_ms, control.manifest.zone),
    }
    approvals = tuple(approval.role for approval in op.approvals)
    values = {"args": args, "facts": facts, "session": noted}
    return Question(op.proposer, tool, session.name, context, approvals, values, now_ms)


def _user(op: Op) -> str:
    """A human who delegated is named as their key has it, however the agent spelt that."""
    voucher = actor_of(op.verified_by or "")
    return name_of(voucher if voucher.startswith("human:") else op.on_behalf_of or "")


def barred(op: Op, control: Control) -> Judgement | None:
    """What stops an operation before policy is even asked."""
    if op.tool not in control.manifest.tools:
        return Judgement("deny", "tool-removed", "The tool is no longer applied.")
    for key_id in (op.grant, *op.givers):
        if key_id in control.revoked:
            did = "proposed it" if key_id == op.grant else "handed off its task"
            return Judgement("deny", "key-revoked", f"The key that {did} has been revoked.")
        grant = control.grants[key_id]
        if not grant.may_call(op.tool):
            return Judgement(
                "deny", "tool-not-granted", f"{grant.actor} has no grant for the tool."
            )
        if not grant.may_act_for(op.on_behalf_of):
            return Judgement("deny", "user-not-granted", f"It may not act for {op.on_behalf_of}.")
    return None


def judgement_on(session: Session, op: Op, control: Control, opened: Opened) -> Judgement:
    """Every way to a write asks this last, so it is also what keeps an agent in shadow."""
    judgement = judgement_of(control.policy_for(session.name), session, op, control, opened)
    is_shadowed = op.safety == "external" and any(it in control.shadowed for it in op.agents)
    if is_shadowed and judgement.effect != "deny":
        fate = "gone ahead" if judgement.effect == "go" else "waited for a human"
        fate = "waited" if judgement.wait else fate
        reason = (
            f"Its agent is in shadow, so it is not sent. By {judgement.rule}, it would have {fate}."
        )
        return Judgement("deny", SHADOW, reason)
    return judgement


def judgement_of(
    policy: Policy, session: Session, op: Op, control: Control, opened: Opened
) -> Judgement:
    if judgement := barred(op, control):
        return judgement
    if op.is_the_agents and (task := session.find(Task, row_key(op.agent, op.task))) and task.ended:
        return Judgement("deny", "task-ended", "Its task has ended.")
    if notes.are_full(session.head):
        return Judgement("deny", EVALUATION_ERROR, "The session's notes are full.")
    try:
        if opened.has_erased(op.args) or opened.has_erased(op.facts):
            return Judgement("deny", "subject-erased", "A personal value in it has been erased.")
        asked = question(session, op, control, opened)
        if op.tool in policy.tools_forecast and (latest := session.find(LatestForecast, op.key)):
            asked = asked._replace(forecast=latest.forecast)
        judgement = policy.judge(asked)
        if policy.is_inherited and op.sent_args:  # its rules were written for calls as they came
            as_sent = question(session, replace(op, args=op.sent_args), control, opened)
            return max(judgement, policy.judge(as_sent), key=lambda it: _EFFECTS.index(it.effect))
        return readings.unless_unknown(judgement, policy, session, op, control)
    except (Misfit, RefusalError) as error:
        return Judgement("deny", EVALUATION_ERROR, str(error))
