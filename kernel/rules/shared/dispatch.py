"""Handing work to workers. Each order has a timer that issues it again."""

from remit.kernel import timing
from remit.kernel.drafting.draft import Draft, Offered
from remit.kernel.rules.shared import forecasts
from remit.kernel.state.rows import Op
from remit.schemas import orders
from remit.schemas.operations import AttemptGranted, Dispatched, FactsOrdered


def is_halted(draft: Draft, op: Op) -> bool:
    """Notices go out even then, and halting an agent leaves humans free to undo what it did."""
    agents = op.agents or (None,)
    return not op.is_notice and any(draft.control.is_halted(it, op.tool) for it in agents)


def deadline(draft: Draft, op: Op) -> int:
    return draft.now_ms + timing.DELIVERY_MS + draft.tool(op).spec.timeout_ms


def backed_off(draft: Draft, tries: int) -> int:
    return draft.now_ms + timing.back_off(timing.REISSUE_MS, tries)


def needs_fresh_facts(draft: Draft, op: Op) -> bool:
    """Its facts are too old, an earlier attempt has used them, or a halt has ended since."""
    spec = draft.tool(op).spec
    if not (spec.facts_schema and draft.control.has_switched):
        return False
    is_too_old = draft.now_ms - op.facts_ms > spec.facts_max_age_ms
    return is_too_old or op.facts_control_offset < draft.control.resumed_at


def order_facts(draft: Draft, op: Op, number: int) -> None:
    tries = op.tries if number == op.facts_round else 0
    draft.emit(FactsOrdered(op.key, number, draft.reissue_at(op, backed_off(draft, tries))))
    wanted = forecasts.is_wanted(draft, op)
    draft.order(orders.Facts, op, deadline(draft, op), attempt=number, wants_forecast=wanted)


def order_read(draft: Draft, op: Op) -> None:
    due_ms = draft.reissue_at(op, max(deadline(draft, op), backed_off(draft, op.tries)))
    draft.emit(Dispatched(op.key, due_ms))
    draft.order(orders.Read, op, deadline(draft, op), attempt=op.failures + 1)


def hint(draft: Draft, op: Op) -> None:
    """Invite the workers to ask for a lease on a write."""
    due_ms = backed_off(draft, op.tries)
    draft.emit(Dispatched(op.key, draft.reissue_at(op, due_ms)))
    draft.order(orders.Hint, op, due_ms + timing.CLOCK_SKEW_MS)


def order_recheck(draft: Draft, op: Op, lease_id: str = "") -> None:
    draft.order(orders.Facts, op, deadline(draft, op), attempt=op.facts_round + 1, claim=lease_id)


def offer_for(draft: Draft, op: Op) -> Offered | None:
    """A lease id that a worker has offered, which saves the write a trip through Kafka.

    The worker may have died since, so only where Remit can settle a doubt without a human.
    """
    offer = draft.rules.offers.get(op.tool_version)
    if offer is None or offer.until_ms < draft.now_ms or draft.tool(op).spec.receiver == "none":
        return None
    if needs_fresh_facts(draft, op) or any(order.claim == offer.lease_id for order in draft.orders):
        return None
    return offer


def give_lease(draft: Draft, op: Op, lease_id: str, worker: str) -> None:
    attempt, deadline_ms = op.attempt + 1, deadline(draft, op)
    is_suspect = attempt == op.suspect[0]  # no worker gets it, so it ends in doubt
    draft.emit(
        AttemptGranted(
            key=op.key,
            attempt=attempt,
            claim=lease_id,
            worker=worker,
            granted_ms=op.suspect[1] if is_suspect else draft.now_ms,
            deadline_ms=deadline_ms,
            due_ms=deadline_ms + timing.CLOCK_SKEW_MS,
        )
    )
    kind = orders.Declined if is_suspect else orders.Lease
    may_be_resend = attempt > 1 and draft.tool(op).spec.receiver == "idempotent"
    afresh = may_be_resend and not op.in_doubt and draft.control.has_switched
    draft.order(kind, op, deadline_ms, attempt=attempt, claim=lease_id, starts_afresh=afresh)
