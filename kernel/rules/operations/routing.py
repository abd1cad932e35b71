"""Working out a tool's `Approvers` for one held call: its deputies, and who may not approve it."""

from remit.kernel.drafting.draft import Draft
from remit.kernel.rules.shared.approvers import declared_for
from remit.kernel.state.rows import Op
from remit.schemas.errors import RefusalError
from remit.schemas.routing import DeputyTurn, Routed, Routing


def route(draft: Draft, op: Op, binding: str) -> Op:
    """A deputy's wait begins again with an edit or new facts, which nobody has yet been shown."""
    declared, before = declared_for(draft, op), op.routing
    if not (declared.deputies or declared.never or before):
        return op
    approvals_stand = op.approvals and not op.before_edit  # as when a release renames an argument
    is_same = before and (before.binding == binding or approvals_stand)
    since_ms = before.since_ms if before and is_same else draft.now_ms
    turns = (
        DeputyTurn(it.role, it.of, since_ms + round(it.after * 1000)) for it in declared.deputies
    )
    humans = excluded(draft, op)
    routing = Routing(binding, since_ms, tuple(turns), draft.wrap(humans) if humans else None)
    if routing != before:
        draft.emit(Routed(op.key, routing))
    return draft.op(op.key)


def excluded(draft: Draft, op: Op) -> list[str]:
    """Whoever its fields name, or once named: an edit cannot clear the way for an approver."""
    opened, earlier = draft.opened, op.routing.excluded if op.routing else None
    try:
        humans = set(opened.value(earlier))
        for field in declared_for(draft, op).never:
            found = draft.tool(op).field(field, opened.value(op.args), opened.value(op.facts))
            names = (
                str(it).strip() for it in (found if isinstance(found, list) else [found]) if it
            )
            humans |= {"human:" + name.lower().removeprefix("human:") for name in names}
    except RefusalError:  # its subject is erased, so policy will deny it whoever approves
        return []
    return sorted(humans)
