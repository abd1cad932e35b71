"""Telling a human or a worker what is personal in a call that they are about to answer."""

from remit.kernel.drafting.draft import Draft, answers
from remit.kernel.rules.shared.access import require_human
from remit.schemas.personal import CallDescribed, DescribeCall


@answers(DescribeCall)
def describe_call(draft: Draft, command: DescribeCall) -> None:
    if not draft.by.is_worker:
        require_human(draft)
    op = draft.op(command.key)
    spec = draft.tool(op).spec
    draft.emit(CallDescribed(op.args, op.facts, spec.args_schema if spec.has_personal else "{}"))
