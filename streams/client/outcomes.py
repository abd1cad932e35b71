"""How a proposed call stands. `submit` returns one of these; `call` raises the unhappy ones."""

from dataclasses import dataclass, field
from typing import Generic, TypeAlias, TypeVar

from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json

R = TypeVar("R")


@dataclass(frozen=True)
class Done(Generic[R]):
    """It happened. If a human changed the arguments first, `edited` holds those that were used."""

    result: R
    key: str
    edited: Json = None
    skipped: bool = False  # it had already happened before this call


@dataclass(frozen=True)
class Pending:
    """It waits: for a human in one of `roles`, or else for a `@wait` rule, a worker or a halt.

    If one approval may not be enough, each of `role_sets` would be. `needs` says it all in words.
    """

    key: str
    rule: str = ""
    roles: tuple[str, ...] = ()
    reason: str = ""
    binding: str = ""
    role_sets: tuple[tuple[str, ...], ...] = field(default=(), compare=False)
    needs: str = field(default="", compare=False)


@dataclass(frozen=True)
class Accepted(Pending):
    """The receiver has it, and has yet to confirm it. It is never sent again."""

    reason: str = "The receiver has accepted it, and has yet to confirm it."


@dataclass(eq=False)
class Denied(RemitError):
    """It will not happen. `status` is denied, rejected, expired or withdrawn."""

    key: str
    call: str
    status: str
    rule: str
    reason: str

    def __str__(self) -> str:
        how = f"was denied by {self.rule}" if self.status == "denied" else f"was {self.status}"
        if self.status == "expired":
            how = "expired before anyone approved it"
        return f"{self.call} {how}" + (f": {self.reason}" if self.reason else ".")


@dataclass(eq=False)
class Failed(RemitError):
    """It was tried, and certainly did not happen."""

    key: str
    call: str
    reason: str

    def __str__(self) -> str:
        return f"{self.call} failed: {self.reason}"


@dataclass(eq=False)
class Bounced(Failed):
    """The receiver took it, and gave it back. A step with another name may make it again."""

    def __str__(self) -> str:
        return f"{self.call} bounced: {self.reason}"


@dataclass(eq=False)
class Ambiguous(RemitError):
    """It may have happened. Nothing is sent again until a probe or a human settles that."""

    key: str
    call: str
    attempt: int
    reason: str

    def __str__(self) -> str:
        return (
            f"{self.call} is ambiguous: {self.reason.rstrip('.')}.\nCheck the receiver, then: "
            f"remit resolve {self.key[:8]} --happened (or --did-not-happen)"
        )


@dataclass(eq=False)
class UnreadableResult(RemitError):
    """It happened, but what was recorded is not of the type that the tool returns."""

    key: str
    call: str
    recorded: Json

    def __str__(self) -> str:
        return f"{self.call} happened, but its recorded result is {str(self.recorded)[:200]}"


Outcome: TypeAlias = Done[R] | Pending | Denied | Failed | Ambiguous
