"""The JSON inside artifacts, remarks and dry runs. Clients write it, and the kernel checks it."""

from typing import Literal, TypeVar

import msgspec

from remit.schemas.errors import Refusal, RefusalError
from remit.schemas.hashing import Json
from remit.schemas.model import Name

T = TypeVar("T")


class Body(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    pass


class Query(Body, frozen=True, kw_only=True):
    """What was read, what was left out, and the state of the source at the time."""

    source: str
    query: Json = None
    read: Json
    filtered_out: Json = None
    version: str | None = None
    position: Json = None
    redactions: tuple[str, ...] = ()


class Derived(Body, frozen=True, kw_only=True):
    """What was decided, and the versions of whatever decided it."""

    decided: Json
    policy: str | None = None
    prompt: str | None = None
    model: str | None = None
    tools: dict[str, str] = {}
    redactions: tuple[str, ...] = ()


class Said(Body, frozen=True, kw_only=True):
    """A note or a summary, with the courses that were weighed and not taken."""

    text: str
    data: Json = None
    alternatives: tuple[Json, ...] = ()
    redactions: tuple[str, ...] = ()


class Planned(Body, frozen=True, kw_only=True):
    """One call of a dry run, with what to suppose of its facts and of the notes it would leave."""

    tool: Name
    args: Json
    facts: dict[str, Json] | None = None
    notes: dict[str, Json] | None = None


class Share(Body, frozen=True, kw_only=True):
    """What a call would take of a limit. `used` includes the plan's earlier calls."""

    limit: str
    session: str
    period: str
    amount: int
    maximum: int
    used: int = 0
    window_ms: int = 0
    currency: str = ""


class Forecast(Body, frozen=True, kw_only=True):
    """What one call would meet. Each entry of `approvals` is one human, in any of those roles."""

    tool: str
    verdict: Literal["go", "hold", "deny", "refused", "unknown"]
    rule: str = ""
    reason: str = ""
    approvals: tuple[tuple[str, ...], ...] = ()
    limits: tuple[Share, ...] = ()
    cost: int = 0
    halted: bool = False
    assumed: tuple[str, ...] = ()


def read_as(kind: type[T], value: Json, what: str) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError:  # its text may quote the payload
        raise RefusalError(Refusal.BAD_PAYLOAD, f"it is not {what}") from None
