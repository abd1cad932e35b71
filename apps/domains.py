"""An app's domain: state in each session, changed only by pure domain tools and their events."""

import inspect
import traceback
import typing
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath
from typing import Any, Concatenate, Generic, Protocol, TypeVar, Unpack, overload

import msgspec

from remit.apps.signatures import Function, Respelt, jsonable
from remit.apps.tools import F, P, R, Tool
from remit.apps.versions import NewerVersion, Upcaster, Versioned
from remit.kernel.tools import DomainChange, Options, Refused
from remit.schemas.control import Safety, ToolSpec
from remit.schemas.errors import Refusal, RefusalError, RemitError, require
from remit.schemas.hashing import Json, canonical
from remit.schemas.payloads import INLINE_BYTES

S = TypeVar("S")
T = TypeVar("T")

MAX_EVENTS = 100
MAX_BYTES = INLINE_BYTES - 16  # the state, the answer, or all the events; less encryption's tag


@dataclass(frozen=True)
class Reading(Generic[R]):
    """A query's answer, and how many events the domain had in the session at that moment."""

    value: R
    sequence: int


class DomainTool(Tool[P, R]):
    """A tool that the decider runs itself, in the decision that permits it."""

    def __init__(
        self, domain: "Domain[Any]", function: Callable[..., Any], safety: Safety, options: Options
    ) -> None:
        if "confirm_within" in options:
            raise RemitError(f"{function.__name__} is decided in the log, so it finishes at once.")
        self.domain, self.function = domain, function
        self.watched: Callable[[], AbstractContextManager[None]] = nullcontext  # by the shell
        # A decider that has the state in another shape must not pass for one that has this.
        version = f"{domain.name}/{domain.state.version}/{options.get('version', '')}"
        super().__init__(_as_called(function, safety), safety, {**options, "version": version})

    def probe(self, function: F) -> F:
        raise RemitError(f"{self.name} is decided in the log, so it is never in doubt.")

    def spec(self, time_zone: str = "UTC") -> ToolSpec:
        self.domain.check()
        return msgspec.structs.replace(
            super().spec(time_zone), surface="kernel", domain=self.domain.name
        )

    def respelt(self, args: Json) -> Json:
        try:
            with self.watched():
                self.arguments.load(canonical(args), as_judged=True)
        except Respelt as read:
            return _bounded(read.args_as_read, "its arguments")
        except (Exception, SystemExit):  # `run_on` meets the same error, and names it
            pass
        return None

    def run_on(self, stored: tuple[int, Json] | None, sequence: int, args: Json) -> DomainChange:
        """Whatever the app's code does, it has a named outcome."""
        try:
            with self.watched():
                return self._run(stored, sequence, args)
        except (Refused, RefusalError):
            raise
        except NewerVersion as newer:
            raise RefusalError(Refusal.HANDLER_MISSING, str(newer)) from None
        except Undeclared as wrong:
            raise RefusalError(Refusal.HANDLER_FAILED, f"{self.name}: {wrong}") from None
        except (Exception, SystemExit) as error:
            # Its text may quote the session's data, and a refusal is kept in the clear.
            last = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{PurePath(last.filename).name}:{last.lineno}"
            detail = f"{self.name} raised {type(error).__name__} at {where}"
            raise RefusalError(Refusal.HANDLER_FAILED, detail) from None

    def _run(self, stored: tuple[int, Json] | None, sequence: int, args: Json) -> DomainChange:
        domain, version = self.domain, self.domain.state.version
        state = domain.state.load(*stored) if stored else domain.state.kind()
        # The function gets a copy: only its events may change the state.
        shown = domain.state.load(version, domain.state.dump(state))
        given = self.function(shown, **self.arguments.load(canonical(args), as_judged=True))
        if self.safety == "read":
            answer = _bounded(jsonable(Reading(given, sequence)), "the answer")
            return DomainChange([], None, version, answer)

        events = []
        for event in islice(given, MAX_EVENTS + 1):
            kind = domain.declared(type(event))
            data = kind.dump(event)
            events.append((kind.name, kind.version, data))
            state = domain.after(state, kind.load(kind.version, data))  # as readers will get it
        too_many = f"a command may emit {MAX_EVENTS} events"
        require(len(events) <= MAX_EVENTS, Refusal.PAYLOAD_TOO_LARGE, too_many)
        _bounded([data for _, _, data in events], "a command's events")
        after = _bounded(domain.state.dump(state), f"the state of {domain.name}")
        domain.state.load(version, after)  # or no later command could read it
        return DomainChange(events, after, version, sequence + len(events))


def _bounded(value: Json, what: str) -> Json:
    size = len(canonical(value))
    require(size <= MAX_BYTES, Refusal.PAYLOAD_TOO_LARGE, f"{what} may take {MAX_BYTES:,} bytes")
    return value


def _as_called(function: Callable[..., Any], safety: Safety) -> Function:
    """The domain tool's signature as an agent sees it: with no state, and with its own result."""
    parameters = list(inspect.signature(_pure(function)).parameters.values())
    if not parameters:
        raise RemitError(f"{function.__name__} must take the domain's state first.")
    hints = typing.get_type_hints(function, include_extras=True)
    answer: Any = hints.get("return", Any)

    async def called(**_: Any) -> None:
        raise RemitError(f"{function.__name__} is run by a decider, never by a worker.")

    called.__name__, called.__doc__ = function.__name__, function.__doc__
    called.__annotations__ = hints | {"return": Reading[answer] if safety == "read" else int}
    called.__signature__ = inspect.Signature(parameters[1:])  # type: ignore[attr-defined]
    return called


def _pure(function: Callable[P, R]) -> Callable[P, R]:
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise RemitError(
            f"{function.__name__} must be a plain `def`: it runs inside a decision, and does no "
            "I/O. To reach the outside world, write a tool."
        )
    return function


class Commanding(Protocol[S]):  # type: ignore[misc]
    def __call__(self, function: Callable[Concatenate[S, P], Iterable[Any]]) -> Tool[P, int]: ...


class Domain(Generic[S]):
    """Made by `app.domain(State)`. Each session starts with `State()`."""

    def __init__(self, state: Versioned[S], add: Callable[[Tool[..., Any]], object]) -> None:
        self.name, self.state, self._add = state.name, state, add
        self.events: dict[type, Versioned[Any]] = {}
        self._folds: dict[type, Callable[[S, Any], S]] = {}
        try:
            state.kind()
        except (TypeError, ValueError):
            raise RemitError(f"Give each field of {self.name} a default, to start from.") from None

    @overload
    def event(self, kind: type[T], /) -> type[T]: ...
    @overload
    def event(self, /, *, version: int = ..., name: str = ...) -> Callable[[type[T]], type[T]]: ...
    def event(self, kind: Any = None, /, *, version: int = 1, name: str | None = None) -> Any:
        """Declare an event: a pydantic model or a dataclass. `name` is what the log calls it."""

        def register(kind: type[T]) -> type[T]:
            self.events[kind] = Versioned(kind, name, version)
            return kind

        return register(kind) if kind else register

    def upcast(self, kind: type, *, version: int) -> Callable[[Upcaster], Upcaster]:
        """Turn the JSON of an event, or of the state, from `version` into the next one."""
        stored = self.state if kind is self.state.kind else self.declared(kind)

        def register(upcaster: Upcaster) -> Upcaster:
            stored.add_upcaster(version, _pure(upcaster))
            return upcaster

        return register

    def evolve(self, fold: Callable[[S, T], S]) -> Callable[[S, T], S]:
        """How the state follows from the event, or union of events, that `fold` takes second."""
        names = list(inspect.signature(_pure(fold)).parameters)
        hint = typing.get_type_hints(fold).get(names[1]) if len(names) == 2 else None
        if hint is None:
            raise RemitError(f"{fold.__name__} must take the state, then an event with its type.")
        for kind in typing.get_args(hint) or [hint]:
            if self._folds.setdefault(self.declared(kind).kind, fold) is not fold:
                raise RemitError(f"{self.name} already evolves on {kind.__name__}.")
        return fold

    @overload
    def command(self, function: Callable[Concatenate[S, P], Iterable[Any]], /) -> Tool[P, int]: ...
    @overload
    def command(self, /, **options: Unpack[Options]) -> Commanding[S]: ...
    def command(self, function: Any = None, /, **options: Unpack[Options]) -> Any:
        """From the state and arguments to events. Calling it gives the domain's new sequence."""

        def register(function: Callable[..., Any]) -> object:
            return self._add(DomainTool(self, function, "internal", options))

        return register(function) if function else register

    def query(self, function: Callable[Concatenate[S, P], R], /) -> Tool[P, Reading[R]]:
        """From the state and arguments to an answer. To policy it is a read."""
        tool: DomainTool[P, Reading[R]] = DomainTool(self, function, "read", {})
        self._add(tool)
        return tool

    def after(self, state: S, event: object) -> S:
        fold = self._folds.get(type(event))
        after = fold(state, event) if fold else state
        if not isinstance(after, self.state.kind):
            raise Undeclared(f"the fold of {type(event).__name__} must return a {self.name}")
        return after

    def declared(self, kind: type) -> Versioned[Any]:
        if kind not in self.events:
            raise Undeclared(f"{kind.__name__} is no event of {self.name}; use @domain.event")
        return self.events[kind]

    def check(self) -> None:
        for stored in (self.state, *self.events.values()):
            stored.check()


class Undeclared(RemitError):
    """A domain tool or a fold gave a type that the domain does not have. It quotes no data."""
