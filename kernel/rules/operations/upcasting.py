"""Taking an open operation over to the version of its tool that is now in force.

It happens before the operation is next judged or ordered. So the new policy and the new worker
both meet the new names, and each value is still the one that was approved.
"""

from msgspec.structs import replace

from remit.kernel.drafting.draft import Draft
from remit.kernel.rules.operations import arguments
from remit.kernel.state.rows import Op
from remit.policy.contracts.contract import Contract
from remit.policy.control.upcasts import MAX_REWRITTEN_BYTES, upcast
from remit.schemas.envelopes import Payload
from remit.schemas.errors import RefusalError
from remit.schemas.hashing import canonical
from remit.schemas.upcasts import Upcast


def up_to_date(draft: Draft, op: Op) -> Op:
    """One that cannot be upcast stays as it is, for a worker that has its version."""
    new = draft.control.manifest.tools.get(op.tool)
    if new is None or new.spec.version == op.tool_version:
        return op
    if op.is_final or op.is_notice or not draft.control.has_switched:
        return op
    try:
        if (args := _upcast(draft, op, op.args, new)) is None:
            return op
        earlier = (_upcast(draft, op, each, new) for each in op.earlier_args)
        fingerprint = arguments.fingerprint_of(draft, new, args)
        draft.emit(
            Upcast(op.key, new.spec.version, args, fingerprint, tuple(filter(None, earlier)))
        )
    except RefusalError:  # its session has been erased, so the rule that asked will end it
        return op
    return draft.op(op.key)


def _upcast(draft: Draft, op: Op, args: Payload, new: Contract) -> Payload | None:
    before = draft.opened.value(args)
    if (after := upcast(before, draft.tool(op), new, draft.control.lineage)) == before:
        return args
    if after is None or len(canonical(after)) > MAX_REWRITTEN_BYTES:
        return None
    return replace(draft.opened.wrap(after, args.key_id), redactions=args.redactions)
