"""Humans who are away, and who stands in for each."""

import re
from collections.abc import Mapping

from remit.policy.control.grants import ADMIN, Grant, require_unconfined
from remit.schemas.errors import Refusal, require
from remit.schemas.keys import ACTOR, actor_of, is_same_actor
from remit.schemas.routing import Away

MAX_DAYS = 90


def absences_after(
    before: Mapping[str, Away], change: Away, by: Grant, grants: Mapping[str, Grant]
) -> Mapping[str, Away]:
    """They are kept by the human who is away, so each has one stand-in."""
    human, stand_in = actor_of(change.key_id), change.stand_in
    require(by.is_human, Refusal.ONLY_HUMANS_SUPERVISE)
    if by.key_id != change.key_id and (stand_in or by.actor != human):
        why = "only an admin says that someone else is away or back"
        require(by.has_role(ADMIN), Refusal.ROLE_NOT_GRANTED, why)
        require_unconfined(by)
    if stand_in is None:
        return {other: away for other, away in before.items() if other != human}
    require(change.key_id in grants, Refusal.UNKNOWN_KEY, change.key_id)
    is_human = stand_in.startswith("human:") and re.fullmatch(ACTOR, stand_in)
    require(
        is_human and not is_same_actor(stand_in, human),
        Refusal.INVALID_GRANT,
        "a stand-in is another human",
    )
    require(
        0 < change.until_ms - change.from_ms <= MAX_DAYS * 86_400_000,
        Refusal.INVALID_GRANT,
        f"an absence ends after it begins, and within {MAX_DAYS} days",
    )
    return {**before, human: change}
