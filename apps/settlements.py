"""What a receiver says of a write that it accepted, and the callbacks by which it says so."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, runtime_checkable

from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json


@dataclass(frozen=True)
class Confirm:
    """The write with this `op.key` is finished. A `result` replaces the one that the tool gave."""

    key: str
    result: Any = None


@dataclass(frozen=True)
class Bounce:
    """The write with this `op.key` has come back, and will never take effect."""

    key: str
    reason: str = ""


Settlement: TypeAlias = Confirm | Bounce
Reader = Callable[[Json], Awaitable[Settlement | Iterable[Settlement] | None]]


@runtime_checkable
class Signature(Protocol):
    """Says whether the receiver sent these very bytes. The headers' names are in lower case."""

    def __call__(self, headers: Mapping[str, str], body: bytes, /) -> bool: ...


@dataclass(frozen=True)
class Endpoint:
    """A function that reads a receiver's callbacks, and the check that comes before it."""

    read: Reader
    signature: Signature

    def __post_init__(self) -> None:
        if not inspect.iscoroutinefunction(self.read):
            raise RemitError(f"{self.name} must be `async def`, so that its deadline can stop it.")
        if len(inspect.signature(self.read).parameters) != 1:
            raise RemitError(f"{self.name} must take one argument: the callback's body, as JSON.")

    @property
    def name(self) -> str:
        return self.read.__name__


def checked_signature(tool: str, signature: object) -> Signature:
    """An `async def` would give a coroutine, and that is no answer."""
    if inspect.iscoroutinefunction(signature) or not isinstance(signature, Signature):
        raise RemitError(
            f'Write @{tool}.callback(StandardWebhooks(Secret("NAME"))), or give it a plain '
            "function of the headers and the body that returns True for a genuine callback."
        )
    return signature
