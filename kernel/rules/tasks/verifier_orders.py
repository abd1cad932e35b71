"""Ordering a verifier to run. Receipts go a page at a time, so no decision reads them all."""

from remit.kernel import timing
from remit.kernel.drafting.bounds import bare, size_of
from remit.kernel.drafting.draft import Draft
from remit.kernel.state.rows import Op, Task
from remit.kernel.state.task_rows import Verifying, state_of
from remit.policy.budgets import terms_of
from remit.schemas import orders
from remit.schemas.budgets import AgentSpec
from remit.schemas.verdicts import Dossier, ReceiptCopy

PAGE_OPERATIONS = 100
PAGE_BYTES = 256 * 1024


def verifier_of(draft: Draft, task: Task) -> AgentSpec:
    terms = terms_of(draft.control.applied, task.agent)
    return next((spec for spec in terms if spec.verifier), AgentSpec())


def is_required(draft: Draft, task: Task) -> bool:
    return any(spec.requires_verifier for spec in terms_of(draft.control.applied, task.agent))


def send(draft: Draft, task: Task, claim: Verifying, start: str | None) -> int:
    """Return the order's deadline."""
    receipts, rest = _page(draft, start)
    previous = state_of(draft.session, task.agent).value
    dossier = Dossier(
        verifier=claim.verifier,
        claim=claim.claim,
        parent=task.parent_name,
        summary=bare(claim.summary),
        state=claim.state and bare(claim.state),
        previous_state=previous and bare(previous),
        start=None if start == task.last_op else start,
        receipts=receipts,
        rest=rest,
    )
    deadline_ms = draft.now_ms + timing.DELIVERY_MS + verifier_of(draft, task).verifier_ms
    draft.brief(orders.Verify, task, dossier, deadline_ms)
    return deadline_ms


def _page(draft: Draft, key: str | None) -> tuple[tuple[ReceiptCopy, ...], str | None]:
    receipts, size = [], 0
    for _ in range(PAGE_OPERATIONS):
        if key is None or size > PAGE_BYTES:
            break
        op = draft.op(key)
        if op.result:
            receipts.append(_copy(draft, op))
            size += size_of(receipts[-1])
        key = op.previous
    return tuple(receipts), key


def _copy(draft: Draft, op: Op) -> ReceiptCopy:
    assert op.result
    return ReceiptCopy(
        key=op.key,
        step=op.name,
        tool=op.tool,
        safety=op.safety,
        args=bare(op.args),
        result=bare(op.result),
        undone=bool(op.undo and draft.op(op.undo).status == "executed"),
    )
