"""How much an operation costs, and how much it takes of a limit. Money is in its smallest unit."""

from remit.kernel.drafting.opened import Opened
from remit.kernel.state.rows import Op
from remit.policy.contracts.cedar_types import Misfit
from remit.policy.contracts.contract import Contract
from remit.policy.contracts.currencies import minor_units
from remit.schemas.control import Limit
from remit.schemas.hashing import MAX_INTEGER


def amount(tool: Contract, path: str, op: Op, opened: Opened) -> int:
    args, facts = opened.value(op.args), opened.value(op.facts)
    value = tool.field(path, args, facts)
    if currency := tool.currency(path, args, facts):
        return minor_units(value, currency)
    if type(value) is not int or not 0 <= value <= MAX_INTEGER:
        raise Misfit(f"{path} must be a whole number, and not negative")
    return value


def cost_of(tool: Contract, op: Op, opened: Opened) -> int:
    return amount(tool, tool.spec.cost, op, opened) if tool.spec.cost else 0


def share_of(limit: Limit, tool: Contract, op: Op, opened: Opened) -> int:
    """A limit takes nothing of money in another currency, but some limit must count that."""
    if not limit.sum:
        return 1
    currency = tool.currency(limit.sum, opened.value(op.args), opened.value(op.facts))
    if currency == limit.currency:
        return amount(tool, limit.sum, op, opened)
    counted = sorted({it.currency for it in tool.spec.limits if it.sum == limit.sum})
    if currency not in counted:
        raise Misfit(
            f"{limit.sum} has a limit only in {' and '.join(counted)}, so it can be in no other"
        )
    return 0
