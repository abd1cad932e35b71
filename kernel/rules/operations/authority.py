"""Whether the keys behind an operation still hold. It is asked again before every attempt."""

from dataclasses import replace

from remit.kernel.drafting.draft import Draft
from remit.kernel.rules.operations import passkeys, routing
from remit.kernel.rules.shared.approvers import declared_for
from remit.kernel.state.rows import Approval, Op
from remit.policy.cedar.answers import Judgement
from remit.policy.cedar.policy import SUPERVISOR
from remit.policy.control.grants import Grant
from remit.policy.control.passkeys import passkeys_of
from remit.policy.control.seats import is_among
from remit.schemas.keys import actor_of
from remit.schemas.operations import ApprovalLapsed, ApprovalsVoided


def drop_lapsed_approvals(draft: Draft, op: Op) -> Op:
    """An approval counts only while the key that gave it could give it again."""
    for approval in op.approvals:
        if why := _why_lapsed(draft, op, approval):
            if not draft.control.has_switched:  # the older format can only void them all
                draft.emit(ApprovalsVoided(op.key))
                break
            draft.emit(ApprovalLapsed(op.key, approval.by, why))
    if not op.approvals:
        return op
    for approval in passkeys.wanting_one(draft, draft.op(op.key)):
        draft.emit(ApprovalLapsed(op.key, approval.by, "policy now wants a passkey"))
    return draft.op(op.key)


def _why_lapsed(draft: Draft, op: Op, approval: Approval) -> str | None:
    if not approval.by:  # a dry run gave it
        return None
    role, lent_by, declared = (
        approval.deputy or approval.role,
        approval.lent_by,
        declared_for(draft, op),
    )
    if why := _fault_of(draft, approval.key_id, None if lent_by else role):
        return f"their key {why}"
    if lent_by and (why := _fault_of(draft, lent_by, role)):
        return f"the key that they were lent {why}"
    if approval.passkey and not _has_passkey(draft, approval):
        return "their passkey was removed"
    has_deputy = any((it.role, it.of) == (role, approval.role) for it in declared.deputies)
    is_excluded = is_among(routing.excluded(draft, op), approval.by, actor_of(lent_by))
    if is_excluded or (approval.deputy and not has_deputy) or (lent_by and not declared.stand_ins):
        return "the tool no longer lets them approve it"
    return None


def _has_passkey(draft: Draft, approval: Approval) -> bool:
    return any(it.id == approval.passkey for it in passkeys_of(draft.control.passkeys, approval.by))


def _fault_of(draft: Draft, key_id: str, role: str | None) -> str | None:
    grant = draft.control.grants[key_id]
    if _is_revoked(draft, grant):
        return "was revoked"
    if _has_run_out(draft, grant):
        return "has expired"
    if (role and not grant.has_role(role)) or not _covers_session(draft, grant):
        return "no longer allows it"
    return None


def _is_revoked(draft: Draft, grant: Grant) -> bool:
    """Each sign-in makes a key, so revoking a person's newest also speaks for the earlier ones."""
    if not grant.terms.account:
        return grant.key_id in draft.control.revoked
    revoked = (key_id.rpartition(":") for key_id in draft.control.revoked)
    number = int(grant.key_id.rpartition(":")[2])
    return any(actor == grant.actor and int(later) >= number for actor, _, later in revoked)


def _has_run_out(draft: Draft, grant: Grant) -> bool:
    """A sign-in key expires with the visit, which takes back nothing that was done in it."""
    return grant.has_expired(draft.now_ms) and not grant.terms.account


def _covers_session(draft: Draft, grant: Grant) -> bool:
    return not grant.terms.sessions or grant.names_session(draft.session.name)


def under_its_keys(draft: Draft, op: Op, judgement: Judgement) -> Judgement:
    for key_id in (op.grant, *op.givers):
        judgement = _under_proposers_key(draft, op, key_id, judgement)
    return _under_editors_key(draft, op, judgement)


def _under_proposers_key(draft: Draft, op: Op, key_id: str, judgement: Judgement) -> Judgement:
    """Policy's judgement, unless a key that proposed it, or handed off its task, says otherwise.

    An approval may take days, so a key that has expired does not end its operations. But then a
    write needs someone who still has authority: the same actor with a newer key, or an approver.
    """
    if judgement.effect == "deny":
        return judgement
    grant = draft.control.grants[key_id]
    if not _covers_session(draft, grant):
        reason = f"{grant.actor} may no longer act in this session."
        return replace(
            judgement, effect="deny", rule="session-not-granted", reason=reason, roles=()
        )
    is_unattended_write = judgement.effect == "go" and not op.approvals and op.safety != "read"
    if is_unattended_write and _has_run_out(draft, grant) and not _has_newer_key(draft, op, grant):
        reason, roles = "The key that proposed it has expired.", (SUPERVISOR,)
        return replace(judgement, effect="hold", rule="key-expired", reason=reason, roles=roles)
    return judgement


def _under_editors_key(draft: Draft, op: Op, judgement: Judgement) -> Judgement:
    """An edited call is its editor's, even one that policy would let the agent make unattended."""
    is_unattended = judgement.effect == "go" and not op.approvals
    if is_unattended and op.editor and (why := _why_lapsed(draft, op, op.editor)):
        reason, roles = f"{op.editor.by} edited it, and {why}.", (op.editor.role,)
        return replace(judgement, effect="hold", rule="edit-lapsed", reason=reason, roles=roles)
    return judgement


def _has_newer_key(draft: Draft, op: Op, old: Grant) -> bool:
    own = (it for it in draft.control.live_grants(draft.now_ms) if it.actor == old.actor)
    return any(grant.may_call(op.tool) and _covers_session(draft, grant) for grant in own)
