"""Why an answer was refused, for someone who knows neither Remit's codes nor its command line."""

from remit.schemas.errors import Refusal, RefusalError, RemitError

GONE = "It no longer waits: someone else has answered it, or it has ended."
_KEY = "Your key is no longer valid. Sign in again."

# The decider's own words stand in for {}.
_WORDS: dict[str, str] = {
    Refusal.ALREADY_APPROVED: "You have already approved it, so it needs someone else.",
    Refusal.BAD_PASSKEY: "The passkey will not do: {}",
    Refusal.BLOB_STORE_UNAVAILABLE: "Remit cannot reach the store that holds it. Try again soon.",
    Refusal.CHANGED_SINCE_SHOWN: "It has changed since it was shown. Read it again.",
    Refusal.COMMAND_EXPIRED: "Your answer took too long to reach Remit. Give it again.",
    Refusal.EDIT_FORBIDDEN: "The call still waits as it was. {}",
    Refusal.GRANT_EXPIRED: _KEY,
    Refusal.INVALID_ARGUMENTS: "The tool would not accept that: {}",
    Refusal.INVALID_RESULT: "The tool {}",
    Refusal.KEY_REVOKED: _KEY,
    Refusal.MAY_STILL_LAND: "It is too early to say that it did not happen: {}",
    Refusal.NO_INCIDENT: GONE,
    Refusal.NOT_AMBIGUOUS: GONE,
    Refusal.NOT_PENDING: GONE,
    Refusal.NOT_STOPPED: GONE,
    Refusal.NOT_UNDOABLE: "It cannot be undone: {}",
    Refusal.NOT_WITHDRAWABLE: "It is too late to withdraw it: {}",
    Refusal.NOTHING_EXTENDED: "The task would only stop again. Give it more of what ran out.",
    Refusal.OWN_PROPOSAL: "It was proposed by you or for you, so someone else must approve it.",
    Refusal.PASSKEY_REQUIRED: "It needs a passkey. Use yours on its card, or click your name.",
    Refusal.PAYLOAD_ERASED: "Its data has been erased.",
    Refusal.ROLE_NOT_GRANTED: "You do not hold the role for this: {}",
    Refusal.SESSION_ERASED: "Its session has been erased.",
    Refusal.SESSION_NOT_GRANTED: "Your key is not for this session.",
}
_OUTDATED = frozenset({GONE, _WORDS[Refusal.CHANGED_SINCE_SHOWN]})


def explained(why: RemitError) -> str:
    if not isinstance(why, RefusalError):
        return str(why)
    words = _WORDS.get(why.code, "Remit refused it: {}")
    return words.format(why.detail or why.code.replace("_", " ")).rstrip(".") + "."


def is_outdated(why: RemitError) -> bool:
    """Whether the card that was answered no longer stands."""
    return explained(why) in _OUTDATED
