"""A session with a subject: all that it holds is encrypted, and a human can have it forgotten."""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.folds.sessions import Erasure
from remit.kernel.rules.shared.access import require_operator
from remit.policy.control.grants import require_unconfined
from remit.schemas.assignments import Assign
from remit.schemas.erasure import ERASURE, Erase, Erased, ErasureBegan
from remit.schemas.errors import Refusal, require
from remit.schemas.intents import Undo, Withdraw
from remit.schemas.model import Intent
from remit.schemas.payloads import payloads_in


def guard(draft: Draft, intent: Intent) -> None:
    """Comes before every rule. Workers are exempt: a receipt counts however it is wrapped."""
    head, named = draft.session.head, getattr(intent, "key_id", None)
    key_id = head.key_id if head.owner else named
    if not (key_id or named) or isinstance(intent, Erase) or draft.by.kind == "system":
        return
    if erasure := draft.session.find(Erasure):
        settles = isinstance(intent, Withdraw) or draft.by.is_human
        require(
            settles and not isinstance(intent, Undo | Assign),
            Refusal.SESSION_ERASED,
            f"its subject is {'' if erasure.is_done else 'being '}erased; use a new session",
        )
    require(
        named in (None, key_id),
        Refusal.WRONG_SUBJECT,
        "the session was opened with another subject, or with none; use a new session",
    )
    require(
        all(payload.key_id == key_id for payload in payloads_in(intent)),
        Refusal.NOT_ENCRYPTED,
        "the session has a subject, so every payload must be encrypted under its key",
    )
    if not head.owner:
        require(draft.opened.has_key(key_id), Refusal.PAYLOAD_ERASED, "its key has been erased")


@answers(Erase)
def erase(draft: Draft, command: Erase) -> None:
    require_operator(draft)
    require_unconfined(draft.by)  # the subject's key serves sessions that this one cannot see
    session, key_id = draft.session, command.key_id
    require(
        key_id == session.head.key_id or session.name == ERASURE + key_id, Refusal.WRONG_SUBJECT
    )
    if not session.find(Erasure):
        draft.emit(ErasureBegan(key_id, draft.by.actor))
    if command.destroyed and not session.get(Erasure).is_done:
        require(
            not draft.opened.has_key(key_id),
            Refusal.KEY_NOT_DESTROYED,
            "the decider can still read the key; check that REMIT_BLOBS is the same for both",
        )
        draft.emit(Erased(key_id, draft.by.actor))
