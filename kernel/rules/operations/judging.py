"""Getting policy's judgement on an operation, and denying or holding it if policy says so."""

from remit.kernel.drafting.draft import Draft
from remit.kernel.rules.operations import (
    authority,
    endings,
    policy_requests,
    reservations,
    routing,
)
from remit.kernel.rules.shared import notices
from remit.kernel.rules.tasks import delegation
from remit.kernel.state.rows import Op
from remit.kernel.state.task_rows import is_ended, task_of
from remit.policy.cedar.answers import WAITED_TOO_LONG, Wait
from remit.policy.cedar.policy import Judgement
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import digest
from remit.schemas.operations import Denied, Held
from remit.schemas.rollout import ShadowJudged
from remit.schemas.waits import Deferred


def judgement_on(draft: Draft, op: Op) -> Judgement:
    if op.is_the_agents and is_ended(draft.session, task_of(draft.session, op.agent, op.task)):
        return Judgement("deny", "task-ended", "Its task has ended.")  # or an ancestor
    op = authority.drop_lapsed_approvals(draft, delegation.check_user(draft, op))
    judgement = policy_requests.judgement_on(draft.session, op, draft.control, draft.opened)
    draft.work += judgement.work
    return authority.under_its_keys(draft, op, judgement)


def shadow(draft: Draft, op: Op, enforced: Judgement) -> None:
    """Record what the candidate would say, where it does not govern."""
    control, session = draft.control, draft.session
    if control.rollout and not control.rollout.governs(session.name):
        candidate = control.rollout.candidate
        would = policy_requests.judgement_of(candidate, session, op, control, draft.opened)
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
    if judgement.effect == "hold" and judgement.wait:
        defer(draft, op, judgement, judgement.wait)
    elif judgement.effect == "hold":
        hold(draft, op, judgement)
    else:
        deny(draft, op, judgement)


def deny(draft: Draft, op: Op, judgement: Judgement) -> None:
    try:
        reason = draft.wrap(judgement.reason[:2000])
    except RefusalError:  # the session has been erased, and the operation must still end
        reason = None
    endings.end(draft, op, Denied(op.key, judgement.rule, reason))


def defer(draft: Draft, op: Op, judgement: Judgement, wait: Wait) -> None:
    """It gives up its shares, so that it counts in the period in which it is sent."""
    last_ms = (op.waits_since_ms or draft.now_ms) + wait.longest_ms
    if draft.now_ms >= last_ms:
        reason = f"The rule {judgement.rule} still applies, and lets no call wait longer."
        deny(draft, op, Judgement("deny", WAITED_TOO_LONG, reason))
        return
    reservations.release(draft, op)
    draft.emit(
        Deferred(
            key=op.key,
            rule=judgement.rule,
            reason=draft.say(judgement.reason[:2000]),
            policy_version=draft.control.policy_for(draft.session.name).version,
            until_ms=wait.until_ms,
            due_ms=min(wait.ask_again_ms, last_ms),
        )
    )
    notices.answered(draft, op)


def hold(draft: Draft, op: Op, judgement: Judgement) -> None:
    reservations.release(draft, op)
    binding = digest(
        "remit.binding", op.key, op.tool_version, op.fingerprint, op.facts_fingerprint
    )[:16].hex()
    expires_ms = draft.now_ms + draft.tool(op).spec.approval_ms
    op = routing.route(draft, op, binding)
    draft.emit(
        Held(
            key=op.key,
            rule=judgement.rule,
            reason=draft.say(judgement.reason[:2000]) if judgement.reason else None,
            roles=judgement.roles,
            role_sets=judgement.role_sets if draft.control.has_switched else (),
            binding=binding,
            expires_ms=expires_ms,
            due_ms=min(expires_ms, notices.next_reminder(draft, op)),
        )
    )
    notices.notify(draft, draft.op(op.key), "pending")
