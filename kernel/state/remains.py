"""What is left of a closed session's rows.

It takes no new work, so nothing in it can be repeated, and most rows have no further use. Rules
and folds see each row through `remains`, so it does not matter when a store deletes the rest.
A later release may keep more here but never less, since replay reads through it too.
"""

from msgspec.structs import replace

from remit.kernel.state.rows import Op
from remit.kernel.state.session import Head, Lookup, Row

_KEPT = frozenset({"Chain", "Seen", "Erasure", "Import", "Releasing", "Owed"})
_KEPT_WITH_THEIR_OPERATION = frozenset({"Settlement", "Consultation"})


def is_closed(head: Row | None) -> bool:
    return isinstance(head, Head) and head.is_closed


def remains(stored: Lookup, session: str, kind: str, key: str) -> Row | None:
    row = stored(session, kind, key)
    if row is None or row.due_ms is not None or kind in _KEPT:
        return row
    if isinstance(row, Head):
        return replace(row, notes=None)
    if isinstance(row, Op):
        head = stored(session, Head.kind, "")
        still_listens = isinstance(head, Head) and not head.has_expired
        may_have_news = stored(session, "Settlement", key) is not None or _may_land_late(row)
        needs_a_human = row.needs_making_good or row.has_incident
        return _shrunk(row) if needs_a_human or (still_listens and may_have_news) else None
    if kind in _KEPT_WITH_THEIR_OPERATION and remains(stored, session, Op.kind, key):
        return row
    return None


def _may_land_late(op: Op) -> bool:
    """Whether a worker that froze could yet report an effect which is not known."""
    is_accounted_for = op.status == "executed" and op.attempt == 1 and op.is_reported
    return op.attempt > 0 and op.safety != "read" and not (op.is_notice or is_accounted_for)


def _shrunk(op: Op) -> Op:
    """All that it takes to record a bounce or a duplicate, and to give its limits back."""
    return replace(
        op,
        has_outlived_task=True,
        earlier_args=(),
        routing=None,
        binding="",
        approvals=(),
        lease_id="",
        result=None,
        reason=None,
        previous=None,
        previous_write=None,
        previous_effect=None,
        undoes=None,
        undo=None,
        undo_goes_on=False,
    )
