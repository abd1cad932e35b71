"""The shop's 16 tools, called by name with arguments that nobody has checked yet."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import Any

from pydantic import ConfigDict, ValidationError, validate_call

from . import reads, writes
from .store import Refusal, Store


def _by_name(*tools: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    checked = validate_call(config=ConfigDict(strict=True, arbitrary_types_allowed=True))
    return {tool.__name__: checked(tool) for tool in tools}


READS = _by_name(
    reads.find_user_id_by_email,
    reads.find_user_id_by_name_zip,
    reads.get_user_details,
    reads.get_order_details,
    reads.get_product_details,
    reads.list_all_product_types,
    reads.calculate,
    reads.think,
    reads.transfer_to_human_agents,
)
WRITES = _by_name(
    writes.cancel_pending_order,
    writes.modify_pending_order_address,
    writes.modify_pending_order_payment,
    writes.modify_pending_order_items,
    writes.return_delivered_order_items,
    writes.exchange_delivered_order_items,
    writes.modify_user_address,
)
TOOLS = READS | WRITES


def call(store: Store, tool: str, arguments: Mapping[str, Any]) -> Any:
    """The tool's result, which is the caller's to keep, or a `Refusal`."""
    if tool not in TOOLS:
        raise Refusal(f"there is no tool {tool!r}")
    try:
        return deepcopy(TOOLS[tool](store, **arguments))
    except ValidationError as error:
        raise Refusal(f"the arguments do not fit {tool}: {describe(error)}") from None


def describe(error: ValidationError) -> str:
    return "; ".join(
        f"{'.'.join(map(str, problem['loc'])) or 'the JSON'}: {problem['msg']}"
        for problem in error.errors()[:5]
    )
