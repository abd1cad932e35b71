"""The way from a proposal to a judgement: facts first, then policy, then limits."""

from remit.kernel.drafting.draft import Draft
from remit.kernel.rules import (
    authority,
    delegation,
    dispatch,
    domains,
    endings,
    guardrails,
    notices,
    policy_requests,
    reservations,
    spellings,
)
from remit.kernel.state.rows import Op
from remit.kernel.state.task_rows import is_ended, task_of
from remit.policy.cedar.policy import Judgement
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import digest
from remit.schemas.keys import DECIDER
from remit.schemas.operations import Authorised, Denied, Held
from remit.schemas.rollout import SHADOW, ShadowJudged


def consider(draft: Draft, op: Op) -> None:
    """A worker is asked first if the tool has facts, or may read the arguments as other values."""
    tool = draft.tool(op)
    if judgement := policy_requests.barred(op, draft.control):
        deny(draft, op, judgement)
    elif tool.spec.domain and (args := domains.respelt(draft, op)):
        spellings.respell(draft, op, args, DECIDER)
    elif tool.spec.facts_schema or (tool.is_respelt and not (tool.spec.domain or op.sent_args)):
        dispatch.order_facts(draft, op, op.facts_round + 1)
    else:
        judge(draft, op)


def verdict_on(draft: Draft, op: Op) -> Judgement:
    if op.is_the_agents and is_ended(draft.session, task_of(draft.session, op.agent, op.task)):
        return Judgement("deny", "task-ended", "A human has ended its task.")  # or an ancestor
    op = authority.drop_lapsed_approvals(draft, delegation.check_user(draft, op))
    judgement = policy_requests.verdict_on(draft.session, op, draft.control, draft.opened)
    draft.work += judgement.work
    return authority.under_proposers_key(draft, op, judgement)


def judge(draft: Draft, op: Op) -> None:
    judgement = verdict_on(draft, op)
    if draft.control.rollout and not op.approvals and judgement.rule != SHADOW:
        _shadow(draft, draft.op(op.key), judgement)
    if judgement.effect != "go":
        stop(draft, op, judgement)
        return
    tool = draft.tool(op)
    if not guardrails.afford(draft, op, cost := policy_requests.cost_of(tool, op, draft.opened)):
        return
    draft.emit(Authorised(op.key, judgement.rule, cost))
    if tool.spec.limits:
        reservations.reserve(draft, draft.op(op.key))
    else:
        dispatch.dispatch(draft, draft.op(op.key), just_judged=True)


def _shadow(draft: Draft, op: Op, enforced: Judgement) -> None:
    """Record what the candidate would say, where it does not govern."""
    control, session = draft.control, draft.session
    if control.rollout and not control.rollout.governs(session.name):
        candidate = control.rollout.candidate
        would = policy_requests.verdict_of(candidate, session, op, control, draft.opened)
        draft.work += would.work
        draft.emit(
            ShadowJudged(
                key=op.key,
                policy_version=candidate.version,
                effect=would.effect,
                rule=would.rule,
                enforced=enforced.effect,
            )
        )


def stop(draft: Draft, op: Op, judgement: Judgement) -> None:
    if judgement.effect == "hold":
        hold(draft, op, judgement)
    else:
        deny(draft, op, judgement)


def deny(draft: Draft, op: Op, judgement: Judgement) -> None:
    try:
        reason = draft.wrap(judgement.reason[:2000])
    except RefusalError:  # the session has been erased, and the operation must still end
        reason = None
    endings.end(draft, op, Denied(op.key, judgement.rule, reason))


def hold(draft: Draft, op: Op, judgement: Judgement) -> None:
    reservations.release(draft, op)
    binding = digest(
        "remit.binding", op.key, op.tool_version, op.fingerprint, op.facts_fingerprint
    )[:16].hex()
    expires_ms = draft.now_ms + draft.tool(op).spec.approval_ms
    draft.emit(
        Held(
            key=op.key,
            rule=judgement.rule,
            reason=draft.say(judgement.reason[:2000]) if judgement.reason else None,
            roles=judgement.roles,
            binding=binding,
            expires_ms=expires_ms,
            due_ms=min(expires_ms, notices.next_reminder(draft)),
        )
    )
    notices.notify(draft, draft.op(op.key), "pending")
