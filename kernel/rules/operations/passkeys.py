"""Checking an approval's passkey, and finding the approvals that policy refuses for lack of one."""

from msgspec.structs import replace

from remit.kernel.drafting.draft import Draft
from remit.kernel.folds.passkeys import SpentChallenge
from remit.kernel.rules.operations import policy_requests
from remit.kernel.state.rows import Approval, Op
from remit.policy.control.passkeys import passkeys_of, require_signed
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.intents import Approve
from remit.schemas.passkeys import PasskeySigned, salted

_IN_CEDAR = ("approved_without_passkey",)
_SALT_CHARS = range(32, 129)
_WORK_TO_VERIFY = 1_000


def check(draft: Draft, op: Op, command: Approve) -> None:
    """`op` has this approval, and any edit that came with it. So the edit is what was signed."""
    if (assertion := command.assertion) is None:
        why = "policy wants this call approved with a passkey, in the console"
        require(not wanting_one(draft, op), Refusal.PASSKEY_REQUIRED, why)
        return
    own = passkeys_of(draft.control.passkeys, draft.by.actor)
    passkey = next((it for it in own if it.credential_id == assertion.credential_id), None)
    if passkey is None:
        raise RefusalError(Refusal.BAD_PASSKEY, f"it is not enrolled for {draft.by.actor}")
    salt = draft.opened.value(command.salt)
    is_salt = isinstance(salt, str) and len(salt) in _SALT_CHARS
    require(is_salt, Refusal.BAD_PASSKEY, "its salt must be 32 to 128 characters")
    signed = PasskeySigned(
        key=op.key,
        by=draft.by.actor,
        passkey=passkey.id,
        binding=command.binding,
        tool=op.tool,
        role=command.role or "",
        args_digest=salted(salt, draft.opened.with_tokens(op.args)),
        salt=draft.wrap(salt),
        assertion=assertion,
    )
    is_spent = draft.session.find(SpentChallenge, signed.challenge.hex())
    require(not is_spent, Refusal.BAD_PASSKEY, "that signature has been used; sign again")
    draft.work += _WORK_TO_VERIFY
    require_signed(passkey, assertion, signed.challenge)
    draft.emit(signed)


def suppose(scratch: Draft, op: Op) -> Op:
    """A rehearsal comes before the signing, so a human who has a passkey is taken to use it."""
    *earlier, latest = op.approvals
    for passkey in passkeys_of(scratch.control.passkeys, latest.by)[:1]:
        return scratch.session.update(op, approvals=(*earlier, latest._replace(passkey=passkey.id)))
    check(scratch, op, Approve(op.key, op.binding))
    return op


def wanting_one(draft: Draft, op: Op) -> list[Approval]:
    """The approvals with no passkey, if that is all that policy would deny the call for."""
    plain = [it for it in op.approvals if it.lacks_passkey]
    if not plain or _IN_CEDAR not in draft.control.policy_for(draft.session.name).paths:
        return []
    as_if_signed = replace(op, approvals=tuple(it._replace(passkey="any") for it in op.approvals))
    return plain if _is_denied(draft, op) and not _is_denied(draft, as_if_signed) else []


def _is_denied(draft: Draft, op: Op) -> bool:
    judgement = policy_requests.judgement_on(draft.session, op, draft.control, draft.opened)
    draft.work += judgement.work
    return judgement.effect == "deny"
