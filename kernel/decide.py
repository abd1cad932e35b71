"""`decide`: the answer to one command. No I/O, no clock, no randomness."""

import remit.kernel.folds
import remit.kernel.rules  # noqa: F401  (importing them fills the tables)
from remit.kernel.drafting import bounds
from remit.kernel.drafting.draft import ANSWERS, Draft, Request, Rules
from remit.kernel.drafting.opened import UNREADABLE, Unreadable
from remit.kernel.rules.operations import consulting, notes, staffing, timers
from remit.kernel.rules.supervision import closing, erasure
from remit.kernel.rules.tasks import guardrails
from remit.kernel.state.session import Session
from remit.kernel.timing import MAX_BACK_OFF_MS, MAX_COMMAND_LIFE_MS
from remit.schemas import payloads
from remit.schemas.envelopes import Payload
from remit.schemas.errors import Refusal, RefusalError, require
from remit.schemas.intents import Propose, Report, ReportProbe, RequestLease
from remit.schemas.partitions import Snoozed, Wake

KERNEL_VERSION = 2


def decide(session: Session, request: Request, now_ms: int, rules: Rules) -> Draft:
    """`session` is left as it was. The draft holds the events, and the state after them."""
    draft = Draft(session.fork(), request, now_ms, rules)
    try:
        _admit(request, now_ms)
        closing.guard(draft, request.intent)
        erasure.guard(draft, request.intent)
        notes.catch_up(draft)
        ANSWERS[type(request.intent)](draft, request.intent)
        consulting.keep_told(draft)
        staffing.escalate_unstaffed(draft)
        closing.keep_time(draft)
        _require_writable(draft)
    except RefusalError as refusal:
        # A timer is put off instead: deferring all its work would bring it straight back.
        if refusal.code == Refusal.DECISION_TOO_LARGE and not (draft.is_timer or rules.must_defer):
            return decide(session, request, now_ms, rules._replace(must_defer=True))
        return refused(session, request, now_ms, rules, refusal)
    except Unreadable as unreadable:
        if isinstance(request.intent, Report | ReportProbe) and not rules.control.has_switched:
            raise  # nothing can be put off yet, so the partition waits rather than lose a receipt
        return refused(session, request, now_ms, rules, unreadable.why)
    return draft


def refused(
    session: Session, request: Request, now_ms: int, rules: Rules, why: RefusalError
) -> Draft:
    draft = Draft(session.fork(), request, now_ms, rules)
    draft.refusal = why
    match request.intent:
        case RequestLease(claim=lease_id) if request.by.is_worker:
            draft.decline(lease_id)
        case Propose() if why.code in guardrails.INVALID_CALLS:
            guardrails.count_invalid_call(draft, request.intent)
        case Wake() if request.by.is_decider and why.code in UNREADABLE:
            timers.snooze(draft, request.intent, why.code)
        case Wake(kind=kind, key=key) if request.by.is_decider:
            draft.emit(Snoozed(kind, key, why.code, now_ms + MAX_BACK_OFF_MS))
    return draft


def _admit(request: Request, now_ms: int) -> None:
    intent, expires_ms = request.intent, request.command.expires_ms
    require(type(intent) in ANSWERS, Refusal.UNKNOWN_COMMAND, request.command.type)
    require(now_ms < expires_ms or intent.outlives_expiry, Refusal.COMMAND_EXPIRED)
    require(
        expires_ms <= now_ms + MAX_COMMAND_LIFE_MS,
        Refusal.EXPIRY_TOO_FAR,
        "a command may live for an hour; check the sender's clock",
    )
    for payload in payloads.payloads_in(intent):
        _check(payload)


def _require_writable(draft: Draft) -> None:
    """A record that Kafka refused would stop the partition, and again at each restart."""
    # A command that came by the direct route is stored beside its decision.
    fits = draft.size + len(draft.command.body) <= bounds.MAX_DECISION_BYTES
    require(
        fits and all(bounds.size_of(order) <= bounds.MAX_ORDER_BYTES for order in draft.orders),
        Refusal.DECISION_TOO_LARGE,
        "what it would record or order does not fit in a Kafka record, so nothing was done",
    )


def _check(payload: Payload) -> None:
    if payload.inline is None:
        require(len(payload.digest) == 32, Refusal.BAD_PAYLOAD, "its digest is not a SHA-256")
        fits = 0 <= payload.size <= payloads.MAX_BYTES
        require(fits, Refusal.PAYLOAD_TOO_LARGE, payloads.TOO_LARGE)
        return
    require(
        len(payload.inline) <= payloads.INLINE_BYTES,
        Refusal.PAYLOAD_TOO_LARGE,
        f"past {payloads.INLINE_BYTES:,} bytes a payload belongs in the blob store",
    )
    payloads.check(payload, payload.inline)
