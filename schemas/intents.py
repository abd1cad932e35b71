"""Commands about operations: what agents, humans and workers ask for."""

from typing import Annotated, ClassVar, Literal

from remit.schemas.budgets import Confidence
from remit.schemas.envelopes import Payload
from remit.schemas.forecasts import CallForecast
from remit.schemas.model import Count, Intent, Name, Since, schema
from remit.schemas.passkeys import Assertion


@schema(100)
class Propose(Intent, frozen=True):
    """An agent asks for one tool call, under a name that is its own within the task."""

    task: Name
    run: int
    name: Name
    tool: Name
    args: Payload
    rests_on: tuple[Name, ...] = ()
    confidence: Confidence | None = None


@schema(101)
class Withdraw(Intent, frozen=True):
    """Take back an operation of which nothing has been sent. An agent names its `run`."""

    key: Name
    run: Annotated[int, Since(2)] = 1


@schema(102)
class Approve(Intent, frozen=True):
    """A human says yes to what `binding` stood for, or to it with other arguments."""

    key: Name
    binding: Name
    role: Name | None = None
    args: Payload | None = None
    forecast: Annotated[CallForecast | None, Since(2)] = None
    assertion: Annotated[Assertion | None, Since(2)] = None  # a passkey's
    salt: Annotated[Payload | None, Since(2)] = None


@schema(103)
class Reject(Intent, frozen=True):
    """A human says no."""

    key: Name
    reason: Payload
    forecast: Annotated[CallForecast | None, Since(2)] = None


@schema(104)
class Resolve(Intent, frozen=True):
    """A human settles an attempt of unknown fate."""

    key: Name
    attempt: int
    happened: bool
    retry: bool = True
    result: Payload | None = None


@schema(105)
class Undo(Intent, frozen=True):
    """A human asks to reverse one operation, or with `whole_task` every write of its task."""

    key: Name
    whole_task: bool = False


@schema(110)
class Dismiss(Intent, frozen=True):
    """A human has dealt with a duplicate, a late bounce or a standing write outside Remit."""

    key: Name
    note: Payload | None = None


@schema(106)
class RequestLease(Intent, frozen=True):
    """A worker asks to make the next attempt. `claim` is the lease's id.

    The id is random, and lives only in the worker's memory.
    """

    stored_as: ClassVar[str] = "Claim"

    key: Name
    tool_version: Name
    claim: Name


@schema(107)
class Report(Intent, frozen=True):
    """How an attempt ended. `refused`, `retry` and `unsent` all mean that it did not happen.

    `value` is the result of a `done` attempt, and otherwise the reason. If it is `unsent` because
    the tool reads the arguments as another value, `respelt` holds that value.
    """

    outlives_expiry: ClassVar[bool] = True

    key: Name
    attempt: int
    outcome: Literal["done", "refused", "retry", "unsent", "unknown"]
    value: Payload
    notes: Payload | None = None
    retry_after_ms: Count = 0
    respelt: Annotated[Payload | None, Since(2)] = None


@schema(108)
class ReportProbe(Intent, frozen=True):
    """What a probe saw. `issued_ms` is copied from its order."""

    outlives_expiry: ClassVar[bool] = True

    key: Name
    attempt: int
    issued_ms: int
    outcome: Literal["found", "absent", "unknown"]
    value: Payload
    notes: Payload | None = None


@schema(109)
class ReportFacts(Intent, frozen=True):
    """The facts for an operation, or why there are none. `round` is its order's `attempt`.

    `respelt` is as in a `Report`.
    """

    key: Name
    round: int
    outcome: Literal["done", "refused", "unknown"]
    value: Payload
    respelt: Annotated[Payload | None, Since(2)] = None
    forecast: Annotated[CallForecast | None, Since(2)] = None
