"""Handing work to workers. Each order has a timer that issues it again."""

from remit.kernel import timing
from remit.kernel.drafting.draft import Draft
from remit.kernel.rules import domains, judging, notices, reservations
from remit.kernel.rules.freshness import needs_fresh_facts
from remit.kernel.state.rows import Op
from remit.schemas import orders
from remit.schemas.operations import AttemptGranted, Dispatched, FactsOrdered


def is_halted(draft: Draft, op: Op) -> bool:
    """Notices go out even then, and halting an agent leaves humans free to undo what it did."""
    return not op.is_notice and draft.control.is_halted(None if op.undoes else op.agent, op.tool)


def deadline(draft: Draft, op: Op) -> int:
    return draft.now_ms + timing.DELIVERY_MS + draft.tool(op).spec.timeout_ms


def _backed_off(draft: Draft, tries: int) -> int:
    return draft.now_ms + timing.back_off(timing.REISSUE_MS, tries)


def order_facts(draft: Draft, op: Op, number: int) -> None:
    tries = op.tries if number == op.facts_round else 0
    draft.emit(FactsOrdered(op.key, number, draft.reissue_at(op, _backed_off(draft, tries))))
    draft.order(orders.Facts, op, deadline(draft, op), attempt=number)


def order_recheck(draft: Draft, op: Op, claim: str = "") -> None:
    draft.order(orders.Facts, op, deadline(draft, op), attempt=op.facts_round + 1, claim=claim)


def dispatch(draft: Draft, op: Op, *, just_judged: bool = False) -> None:
    if is_halted(draft, op):
        draft.emit(Dispatched(op.key, draft.now_ms + timing.MAX_BACK_OFF_MS, halted=True))
    elif (draft.tool(op).spec.domain or op.safety == "read") and needs_fresh_facts(draft, op):
        # Neither is claimed, so this is the last moment to ask.
        draft.emit(Dispatched(op.key, draft.reissue_at(op, _backed_off(draft, op.tries))))
        order_recheck(draft, op)
    elif draft.tool(op).spec.domain:
        if just_judged or _still_permitted(draft, op):
            domains.handle(draft, op)
    elif op.safety == "read":
        if just_judged or _still_permitted(draft, op):
            due_ms = draft.reissue_at(op, max(deadline(draft, op), _backed_off(draft, op.tries)))
            draft.emit(Dispatched(op.key, due_ms))
            draft.order(orders.Read, op, deadline(draft, op), attempt=op.failures + 1)
    elif not (just_judged and _granted_ahead(draft, op)):
        due_ms = _backed_off(draft, op.tries)
        draft.emit(Dispatched(op.key, draft.reissue_at(op, due_ms)))
        draft.order(orders.Hint, op, due_ms + timing.CLOCK_SKEW_MS)


def _still_permitted(draft: Draft, op: Op) -> bool:
    verdict = judging.verdict_on(draft, op)
    if verdict.effect != "go":
        judging.stop(draft, op, verdict)
    elif reservations.lacks_a_hold(draft, op):
        reservations.reserve(draft, op)
    else:
        return True
    return False


def _granted_ahead(draft: Draft, op: Op) -> bool:
    """Use a claim that a worker has offered, which saves the write a trip through Kafka.

    The worker may have died since, so only where Remit can settle a doubt without a human.
    """
    offer = draft.rules.offers.get(op.tool_version)
    if offer is None or offer.until_ms < draft.now_ms or draft.tool(op).spec.receiver == "none":
        return False
    if needs_fresh_facts(draft, op) or any(order.claim == offer.claim for order in draft.orders):
        return False
    grant(draft, op, offer.claim, offer.worker)
    return True


def grant(draft: Draft, op: Op, claim: str, worker: str) -> None:
    attempt, deadline_ms = op.attempt + 1, deadline(draft, op)
    is_suspect = attempt == op.suspect[0]  # nobody is told of it, so it ends in doubt
    draft.emit(
        AttemptGranted(
            key=op.key,
            attempt=attempt,
            claim=claim,
            worker=worker,
            granted_ms=op.suspect[1] if is_suspect else draft.now_ms,
            deadline_ms=deadline_ms,
            due_ms=deadline_ms + timing.CLOCK_SKEW_MS,
        )
    )
    kind = orders.Declined if is_suspect else orders.Lease
    draft.order(kind, op, deadline_ms, attempt=attempt, claim=claim)


def complain_of_no_worker(draft: Draft, op: Op) -> None:
    if op.tries >= timing.MAX_ORDERS and not op.escalated and not is_halted(draft, op):
        reason = f"No worker with version {op.tool_version} of {op.tool} has taken it up."
        reason += " Check that one runs, and that the blob store is there."
        if needs_fresh_facts(draft, op):
            reason += " Its facts must be fetched again first, which may be what fails."
        notices.escalate(draft, op, "no_worker", reason, op.due_ms)
