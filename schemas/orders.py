"""What the decider tells a worker, as one type for each kind. All travel as an `Order` record."""

from typing import cast

import msgspec

from remit.schemas.assignments import HandlerCall
from remit.schemas.codec import decode, unpack
from remit.schemas.envelopes import Message, Order, Payload
from remit.schemas.errors import RefusalError
from remit.schemas.model import Model
from remit.schemas.verdicts import Dossier


class BaseOrder(msgspec.Struct, frozen=True, tag_field="kind", tag=str.lower):
    session: str
    issued_ms: int
    deadline_ms: int  # after which the order is void

    @classmethod
    def wire_kind(cls) -> str:
        return str(cls.__struct_config__.tag)


class TaskOrder(BaseOrder, frozen=True):
    agent: str
    task: str
    key_id: str | None
    brief: Message


class OpOrder(BaseOrder, frozen=True):
    key: str
    tool: str
    tool_version: str
    correlation: str | None


class ToolOrder(OpOrder, frozen=True):
    """Carries all that one of the tool's functions needs to run."""

    agent: str
    task: str
    name: str
    attempt: int
    args: Payload
    facts: Payload | None
    undoes: str | None
    undone_result: Payload | None
    key_id: str | None


class Hint(OpOrder, frozen=True):
    """A write is ready. The worker may ask for a lease on its next attempt."""


class Lease(ToolOrder, frozen=True, tag="grant"):
    """Make this attempt. No other order lets a worker write."""

    lease_id: str = msgspec.field(name="claim")
    starts_afresh: bool = False


class Declined(BaseOrder, frozen=True):
    """No lease will be given under this id."""

    lease_id: str = msgspec.field(name="claim")


class Read(ToolOrder, frozen=True):
    """Run a tool that only reads."""


class Facts(ToolOrder, frozen=True):
    """Fetch what policy needs to know. With a lease id, it answers that request for a lease."""

    lease_id: str = msgspec.field(name="claim")
    wants_forecast: bool = False


class Probe(ToolOrder, frozen=True):
    """Ask the receiver whether an attempt had its effect."""


class Poll(ToolOrder, frozen=True, kw_only=True):
    """Ask the receiver whether it has finished a write that it accepted."""

    brief: Message


class Verify(TaskOrder, frozen=True):
    """Run the verifier on a claim that the task is done."""


class Handle(TaskOrder, frozen=True):
    """Run the task's handler."""


AnyOrder = Hint | Lease | Declined | Read | Facts | Probe | Poll | Verify | Handle


def read_order(value: bytes) -> AnyOrder | None:
    """None for an order of a later release, which a worker of that release will take."""
    try:
        order: AnyOrder = msgspec.convert(decode(value, Order), AnyOrder, from_attributes=True)
    except (RefusalError, msgspec.ValidationError):
        return None
    return order


def task_function_name(agent: str | None, function: str) -> str:
    """A verifier or a handler, as a worker lists it. With no agent it serves them all."""
    return f"{agent} {function}"


def abilities_for(order: Order) -> tuple[str, ...]:
    """A worker can serve the order if it has one of these tool versions or task functions."""
    if order.tool_version or order.brief is None:
        return (order.tool_version,)
    brief = unpack(order.brief, Model)
    function = brief.verifier if isinstance(brief, Dossier) else cast(HandlerCall, brief).handler
    return task_function_name(order.agent, function), task_function_name(None, function)
