"""One name for each way that Remit says no."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum, auto


class RemitError(Exception):
    """The base of every error that Remit raises on purpose. Its text is fit to show a user."""


class Refusal(StrEnum):
    """Refusal codes. They travel as strings, so a reader must expect ones that it does not know."""

    # Records that nobody answers for. They go on their partition's reject chain.
    UNSIGNED = auto()
    BAD_SIGNATURE = auto()
    UNPARSEABLE = auto()
    OVERSIZED = auto()
    MISROUTED = auto()
    WRONG_ACTOR = auto()
    UNKNOWN_KEY = auto()
    KEY_REVOKED = auto()
    GRANT_EXPIRED = auto()

    # Any command.
    UNKNOWN_COMMAND = auto()
    MALFORMED_COMMAND = auto()
    COMMAND_EXPIRED = auto()
    EXPIRY_TOO_FAR = auto()
    RESERVED_SESSION = auto()
    BAD_PAYLOAD = auto()
    PAYLOAD_TOO_LARGE = auto()
    PAYLOAD_MISSING = auto()
    PAYLOAD_ERASED = auto()
    BLOB_STORE_UNAVAILABLE = auto()
    DECISION_TOO_LARGE = auto()
    INTERNAL_ERROR = auto()
    NOT_UPGRADED = auto()

    # Who may send what.
    ONLY_AGENTS_ACT = auto()
    ONLY_HUMANS_APPROVE = auto()
    ONLY_HUMANS_SUPERVISE = auto()
    ONLY_WORKERS_REPORT = auto()
    ONLY_THE_DECIDER = auto()
    ROLE_NOT_GRANTED = auto()
    SESSION_NOT_GRANTED = auto()
    USER_NOT_GRANTED = auto()

    # Tasks and runs.
    UNKNOWN_TASK = auto()
    RUN_FENCED = auto()
    TASK_FINISHED = auto()
    OPERATIONS_OPEN = auto()
    CHILDREN_OPEN = auto()
    AWAITING_VERDICT = auto()
    TASK_STOPPED = auto()
    NOT_STOPPED = auto()
    NOTHING_EXTENDED = auto()
    TOO_MANY_CHILDREN = auto()
    NESTED_TOO_DEEP = auto()
    NO_HANDLER = auto()
    INVALID_SCHEDULE = auto()
    UNKNOWN_ASSIGNMENT = auto()
    ACTS_FOR_ANOTHER = auto()
    NOT_DELEGATED = auto()

    # Proposals.
    UNKNOWN_TOOL = auto()
    INVALID_ARGUMENTS = auto()
    SECRET_IN_THE_CLEAR = auto()
    KEY_CONFLICT = auto()
    SESSION_FULL = auto()
    TOO_MANY_IN_FLIGHT = auto()

    # Provenance.
    DANGLING_REFERENCE = auto()
    ONLY_REMIT_OBSERVES = auto()
    TRAJECTORY_FULL = auto()

    # Domains.
    HANDLER_MISSING = auto()
    HANDLER_FAILED = auto()
    WRONG_SEQUENCE = auto()

    # Supervision.
    UNKNOWN_OPERATION = auto()
    NOT_PENDING = auto()
    OWN_PROPOSAL = auto()
    PASSKEY_REQUIRED = auto()
    BAD_PASSKEY = auto()
    ALREADY_APPROVED = auto()
    CHANGED_SINCE_SHOWN = auto()
    EDIT_FORBIDDEN = auto()
    NOT_WITHDRAWABLE = auto()
    NOT_AMBIGUOUS = auto()
    NOT_ACCEPTED = auto()
    MAY_STILL_LAND = auto()
    INVALID_RESULT = auto()
    NO_INCIDENT = auto()
    NOT_UNDOABLE = auto()
    PAST_NOT_ANSWERED = auto()

    # Attempts.
    NOT_CLAIMABLE = auto()
    WRONG_TOOL_VERSION = auto()
    HALTED = auto()
    STALE_REPORT = auto()

    # Sessions with a subject.
    WRONG_SUBJECT = auto()
    NOT_ENCRYPTED = auto()
    SESSION_ERASED = auto()
    KEY_NOT_DESTROYED = auto()

    # Closing a session.
    SESSION_CLOSED = auto()
    SESSION_BUSY = auto()

    # The control topic.
    STALE_CONTROL = auto()
    NO_ROLLOUT = "no_rollout"
    INVALID_POLICY = auto()
    INVALID_GRANT = auto()


class RefusalError(RemitError):
    """A named refusal. The detail is logged in the clear, so it never quotes a payload."""

    def __init__(self, code: str, detail: str = "") -> None:
        super().__init__(code, detail)
        self.code = str(code)
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.code}: {self.detail}" if self.detail else self.code


def require(condition: object, code: Refusal, detail: str = "") -> None:
    if not condition:
        raise RefusalError(code, detail)


@contextmanager
def suppress_refusal(*codes: Refusal) -> Iterator[None]:
    try:
        yield
    except RefusalError as why:
        if why.code not in codes:
            raise


@contextmanager
def explain_os_error(what_failed: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise RemitError(f"{what_failed}: {error.strerror}. {advice}".rstrip()) from None
