"""Telling a human at once when no worker that is running can do what has just been ordered."""

from remit.kernel.drafting.draft import Draft
from remit.kernel.rules.shared import notices


def escalate_unstaffed(draft: Draft) -> None:
    """Comes after every rule. The order stands, so the call goes on as soon as a worker comes."""
    for order in tuple(draft.orders):
        if order.kind in ("hint", "facts", "read") and draft.rules.lacks_worker(order.tool_version):
            op = draft.op(order.key)
            if op.status in ("fetching", "approved") and not (op.escalated or op.is_notice):
                reason = f"No running worker has version {op.tool_version} of {op.tool}."
                notices.escalate(draft, op, "no_worker", reason, op.due_ms)
