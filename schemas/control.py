"""What the control topic says: the app's manifest and policy, grants and halts."""

from typing import Annotated, Literal

from remit.schemas.budgets import AgentSpec
from remit.schemas.model import Change, Count, Model, Name, Since, schema
from remit.schemas.past import PastSpec
from remit.schemas.routing import Approvers

Safety = Literal["read", "internal", "external"]
Surface = Literal["kernel", "world", "external"]
Receiver = Literal["fence", "idempotent", "lookup", "none"]
Period = Literal["minute", "hour", "day", "week", "month", "ever"]
Scope = Literal["all", "agent", "tool"]
Renamable = Literal["tool", "field", "limit", "note"]

NOTIFY = "remit.notify"
TERSE = "terse"  # the channel whose notices only name their operation
UNDO_SUFFIX = ".undo"


class Limit(Model, frozen=True):
    """At most `maximum` calls, or a total of the `sum` field, in each period or rolling window.

    It spans sessions, and every tool that names it. With `by` and `also_by`, each value of those
    fields has a limit of its own. A field is an argument's name, or `facts.NAME`. With a
    `currency`, the maximum is in its smallest unit.
    """

    name: Name
    maximum: Count
    sum: str | None = None
    per: Period = "ever"
    by: str | None = None
    also_by: Annotated[tuple[str, ...], Since(2)] = ()
    time_zone: Annotated[str, Since(2)] = "UTC"
    window_ms: Annotated[Count, Since(2)] = 0
    currency: Annotated[str, Since(2)] = ""

    @property
    def scope(self) -> tuple[str, ...]:
        """Each field that it counts by."""
        return (self.by, *self.also_by) if self.by else ()


class ToolSpec(Model, frozen=True, kw_only=True):
    """All that a decider knows of a tool. The schemas are JSON Schema, as text."""

    name: Name
    version: Name
    description: str = ""
    safety: Safety
    surface: Surface
    receiver: Receiver = "none"
    args_schema: str
    facts_schema: str | None = None
    groups: tuple[Name, ...] = ()
    timeout_ms: Count = 30_000
    settle_ms: Count = 30_000
    window_ms: Count | None = None
    attempts: Count = 5
    approval_ms: Count = 7 * 86_400_000
    cost: str | None = None
    limits: tuple[Limit, ...] = ()
    untrusted: bool = False
    undoable: bool = False
    domain: str | None = None  # set for a domain tool, which the decider runs itself
    facts_max_age_ms: Annotated[Count, Since(2)] = 10_000
    approvers: Annotated[Approvers | None, Since(2)] = None
    channels: Annotated[tuple[str, ...], Since(2)] = ()  # of the tool that sends notices
    confirm_ms: Annotated[Count | None, Since(2)] = None  # set for a write that finishes later
    poll_ms: Annotated[Count | None, Since(2)] = None  # the longest wait, if it has a poll
    past: Annotated[tuple[PastSpec, ...], Since(2)] = ()
    has_personal: Annotated[bool, Since(2)] = False  # in its arguments, facts or result


class Rename(Model, frozen=True):
    """What was called `old` is now called `new`, and keeps its history."""

    kind: Renamable
    old: Name
    new: Name


class Promise(Model, frozen=True):
    """No call of the tools or groups `of` goes if the Cedar expression `never` holds of it.

    One that each role in `without` has approved may. With `daily`, it says instead that a day's
    unattended calls of one tool, or their total of the `sum` field, come to no more than that.
    """

    says: str
    of: tuple[Name, ...]
    never: str = "true"
    without: tuple[Name, ...] = ()
    daily: Count | None = None
    sum: str | None = None


@schema(10)
class Applied(Change, frozen=True, kw_only=True):
    """A human put this manifest and policy in force."""

    app: Name
    policy: str
    tools: tuple[ToolSpec, ...]
    notes_schema: str = "{}"
    remind_ms: Count = 4 * 3_600_000
    agents: tuple[AgentSpec, ...] = ()
    renames: Annotated[tuple[Rename, ...], Since(2)] = ()
    time_zone: Annotated[str, Since(2)] = "UTC"
    retired: Annotated[tuple[str, ...], Since(2)] = ()  # earlier versions that its workers run
    promises: Annotated[tuple[Promise, ...], Since(2)] = ()
    close_after_ms: Annotated[Count | None, Since(2)] = None  # for which a session may be idle


@schema(11)
class Granted(Change, frozen=True, kw_only=True):
    """What one key may do. `tools`, `sessions` and `acts_for` hold shell-style patterns.

    An agent with no `sessions` acts only in sessions that it opened. `account` is a digest of
    the identity provider's account that signed in, if one did. `acts_for` names the humans for
    whom an agent may act. With none it may name anyone, but only on its own word.
    """

    key_id: Name
    roles: tuple[Name, ...] = ()
    tools: tuple[Name, ...] = ("*",)
    sessions: tuple[Name, ...] = ()
    org: str = ""
    expires_ms: int | None = None
    account: str = ""
    acts_for: Annotated[tuple[Name, ...], Since(2)] = ()


@schema(12)
class Revoked(Change, frozen=True):
    """The key is void for good."""

    key_id: Name


@schema(13)
class Halted(Change, frozen=True):
    """No new attempt is granted within this scope. Only an admin lifts one that is `locked`."""

    scope: Scope
    name: str = ""
    reason: str = ""
    locked: Annotated[bool, Since(2)] = False


@schema(14)
class Resumed(Change, frozen=True):
    """A halt is lifted."""

    scope: Scope
    name: str = ""
