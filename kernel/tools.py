"""What the kernel and an app's tools know of each other."""

from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Annotated, NamedTuple, Protocol, TypedDict

import msgspec

from remit.schemas.control import Period, Surface
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json
from remit.schemas.model import Name
from remit.schemas.past import PastSpec
from remit.schemas.routing import Deputy


class DeclaredPast(Protocol):
    spec: PastSpec


class Limit(msgspec.Struct, frozen=True):
    """At most `maximum` calls, or a total of the `sum` field, in each period or rolling `window`.

    It spans sessions, and every tool that names it. With `by`, each value of those fields has a
    limit of its own. A field is an argument's name, or `facts.NAME`. `window` is in seconds.
    """

    name: Name
    maximum: int | Decimal
    sum: str | None = None
    per: Period = "ever"
    by: str | Sequence[str] | None = None
    window: Annotated[float, msgspec.Meta(ge=1, le=10**9)] | None = None
    time_zone: str | None = None
    currency: str = ""


class Approvers(msgspec.Struct, frozen=True, kw_only=True):
    """How a tool's held calls reach humans. A field is an argument's name, or `facts.NAME`.

    `never` lists fields that name humans who may not approve. With `stand_ins`, someone who is
    away may lend their roles. `told` lists the fields whose values a notice may carry.
    """

    never: Sequence[Name] = ()
    deputies: Sequence[Deputy] = ()
    stand_ins: bool = False
    told: Sequence[Name] = ()


class Options(TypedDict, total=False):
    """Durations are in seconds. docs/tools.md explains each."""

    name: str
    version: str
    schema: Json
    surface: Surface
    groups: Sequence[Name]
    timeout: float
    settle: float
    idempotent: bool | float
    attempts: int
    approval_wait: float
    approvers: Approvers
    confirm_within: float
    poll_every: float
    facts_max_age: float
    cost: str
    limits: Sequence[Limit]
    once_per: str | Sequence[str]
    past: Sequence[DeclaredPast]
    upcasts: list[str]
    retired: bool
    untrusted: bool
    concurrency: int
    rate: float


class Refused(RemitError):
    """Raise this when the receiver said no: nothing happened, and trying again will not help."""


class DomainChange(NamedTuple):
    """What a domain's command or query gave, as JSON."""

    events: list[tuple[str, int, Json]]  # each one's name, version and data
    state: Json
    state_version: int
    result: Json


class DomainRunner(Protocol):
    """A domain's command or query. The decider runs it itself, in the decision that permits it."""

    def run_on(self, stored: tuple[int, Json] | None, sequence: int, args: Json) -> DomainChange:
        """`stored` is the state with its version. It raises only `Refused` or `RefusalError`."""

    def respelt(self, args: Json) -> Json:
        """The arguments as the function reads them, or None if that is as they stand."""


DomainTools = Mapping[str, DomainRunner]  # by tool version
