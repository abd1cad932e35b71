"""Commands that only the holder of the root secret can answer."""

import msgspec

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.shared.access import require_decider
from remit.kernel.rules.system.partitions import require_partition
from remit.policy.control.http_key import HTTP, is_http, may_sign_in
from remit.schemas.briefings import SERVICE_SECRETS, AskBriefing, Briefed, Briefing, briefing_key
from remit.schemas.errors import Refusal, require
from remit.schemas.hashing import sha256
from remit.schemas.keys import ROOT, Keyring
from remit.schemas.payloads import wrap
from remit.schemas.rotation import ExpectSecret, FollowRotation, PartitionRotated

MAX_VOID_RUNS = 1000  # in one briefing


def _keyring(draft: Draft) -> Keyring:
    assert draft.rules.keyring
    return draft.rules.keyring


@answers(ExpectSecret)
def expect_secret(draft: Draft, command: ExpectSecret) -> None:
    require(draft.by.actor == ROOT, Refusal.ROLE_NOT_GRANTED, "it takes the root secret")
    require_partition(draft)
    held = {each.number: each.signing_key.public for each in _keyring(draft).all}
    require(
        held.get(command.number) == command.public_key,
        Refusal.UNKNOWN_KEY,
        "this decider has not been given that secret",
    )


@answers(FollowRotation)
def follow_rotation(draft: Draft, _: FollowRotation) -> None:
    require_decider(draft)
    draft.emit(PartitionRotated(draft.control.secret.number))


@answers(AskBriefing)
def brief(draft: Draft, ask: AskBriefing) -> None:
    """No copy holds a token of another secret than its own, or it would outlive a rotation."""
    by, control, keyring = draft.by, draft.control, _keyring(draft)
    require(is_http(by), Refusal.ROLE_NOT_GRANTED, f"it takes the key of {HTTP}")
    require_partition(draft)
    require(control.has_switched, Refusal.NOT_UPGRADED, "first run: remit upgrade")
    has_read = ask.control_offset <= control.offset
    require(has_read, Refusal.STALE_CONTROL, "no such record has been read")
    runs = [run for run in control.void_runs if run[1] >= ask.first_offset]
    through = runs[MAX_VOID_RUNS][0] - 1 if len(runs) > MAX_VOID_RUNS else control.offset
    first, known = keyring.at(1), control.grants.get(ask.key_id or "")
    so_far = keyring.at(control.secret.number).all
    visit = known.key_id if known and may_sign_in(by, known.terms) else None

    def copy(under: Keyring) -> bytes:
        briefing = Briefing(
            through,
            runs[:MAX_VOID_RUNS],
            first.signing_key.public,
            {use: first.secret(use) for use in SERVICE_SECRETS},
            [sha256(each.key(known.key_id).secret) for each in so_far] if known else [],
            under.key(visit).token if visit else None,
        )
        key = briefing_key(under.key(by.key_id), ask.nonce)
        return wrap(msgspec.msgpack.encode(briefing), key).inline or b""

    draft.emit(Briefed(tuple(map(copy, control.secret.live(keyring, draft.now_ms)))))
