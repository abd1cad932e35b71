"""Facts go stale. An attempt is made only on facts that were fetched for it, a moment before."""

from remit.kernel.drafting.draft import Draft
from remit.kernel.state.rows import Op


def needs_fresh_facts(draft: Draft, op: Op) -> bool:
    """They are too old, an earlier attempt has used them, or a halt has ended since they came."""
    spec = draft.tool(op).spec
    if not (spec.facts_schema and draft.control.has_switched):
        return False
    is_too_old = draft.now_ms - op.facts_ms > spec.facts_max_age_ms
    return is_too_old or op.facts_control_offset < draft.control.resumed_at
