"""What a task may use, and the terms that an app sets for its agents."""

from typing import Annotated

import msgspec

from remit.schemas.errors import RemitError
from remit.schemas.model import Count, M, Model, Name, Since

Confidence = Annotated[float, msgspec.Meta(ge=0, le=1)]
Labels = Annotated[dict[Name, Name], msgspec.Meta(max_length=16)]
Seconds = Annotated[int, msgspec.Meta(ge=0, le=10**9)]
Times = Annotated[int, msgspec.Meta(ge=1, le=2**53)]


class Budget(Model, frozen=True, kw_only=True):
    """Hard caps on one task, children included. `money` is in the tools' own integer units.

    A call or short cycle may come round `repeats` times without progress, and one call may be
    refused `refusals` times. A step whose stated confidence is below `confidence` stops the task.
    """

    steps: Count | None = None
    money: Count | None = None
    tokens: Count | None = None
    seconds: Seconds | None = None
    repeats: Times | None = None
    refusals: Times | None = None
    confidence: Confidence | None = None
    depth: Annotated[int, msgspec.Meta(ge=0, le=8)] | None = None
    children: Annotated[int, msgspec.Meta(ge=0, le=1000)] | None = None


class Spend(Model, frozen=True, kw_only=True):
    """An amount of each thing that a budget counts."""

    steps: Count = 0
    money: Count = 0
    tokens: Count = 0


class AgentSpec(Model, frozen=True, kw_only=True):
    """An agent's terms in the manifest. With no `agent`, those of every agent."""

    agent: Name | None = None
    budget: Budget | None = None
    verifier: Name | None = None
    verifier_ms: Count = 0
    handler: Name | None = None
    handler_ms: Count = 0
    accepts: Annotated[tuple[Name, ...], Since(2)] = ()  # agents that may hand its handler a task
    requires_verifier: Annotated[bool, Since(2)] = False


def checked(model: M) -> M:
    """Constructors check nothing, and Avro would write 1.9 as 1."""
    try:
        plain = msgspec.to_builtins(model, builtin_types=(bytes,))
        return msgspec.convert(plain, type(model), builtin_types=(bytes,))
    except (msgspec.ValidationError, TypeError) as error:
        raise RemitError(f"This {type(model).__name__} is not valid: {error}.") from None
