"""Blocking stand-ins for async objects, and the helpers that give their methods types."""

import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent import futures
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, Concatenate, Generic, TypeVar, overload

from remit.apps.tools import P, R
from remit.schemas.errors import RemitError

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

T = TypeVar("T")

_END = object()
_TWINS: dict[type, type["Twin"]] = {}


class Twin:
    """Stands for an async object, whose every method it runs on the portal's thread."""

    def __init_subclass__(cls, *, of: type) -> None:
        _TWINS[of] = cls
        for name, method in vars(of).items():
            if inspect.isfunction(method) and not name.startswith("_") and name not in vars(cls):
                setattr(cls, name, _forwarding(method))

    def __init__(self, portal: "BlockingPortal", original: Any) -> None:
        self._portal, self._original = portal, original

    if not TYPE_CHECKING:  # hidden, so that a type checker still reports a misspelt name

        def __getattr__(self, name):
            if name.startswith("_"):
                raise AttributeError(name)
            if inspect.ismethod(value := getattr(self._original, name)):
                return functools.partial(self._call, name)
            return self._blocking(value)

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        method = getattr(self._original, name)
        return self._blocking(self._wait(functools.partial(method, *args, **kwargs)))

    def _wait(self, work: Callable[[], Any]) -> Any:
        with self._started(work) as future:
            return future.result()

    @contextmanager
    def _started(self, work: Callable[[], Any]) -> Iterator["futures.Future[Any]"]:
        """Leaving early, as Ctrl-C does, stops the waiting. What was proposed stays proposed."""
        closed = RemitError("This client is closed. Use it inside its `with` block.")
        try:
            future = self._portal.start_task_soon(work)
        except RuntimeError:
            raise closed from None
        try:
            yield future
        except futures.CancelledError:
            raise closed from None
        finally:
            future.cancel()

    def _blocking(self, value: Any) -> Any:
        if isinstance(value, AbstractAsyncContextManager):
            return self._entered(value)
        if isinstance(value, AsyncIterator):
            return self._iterated(value)
        if twin := _TWINS.get(type(value)):
            return twin(self._portal, value)
        return Twin(self._portal, value) if _is_async(type(value)) else value

    @contextmanager
    def _entered(self, manager: AbstractAsyncContextManager[Any]) -> Iterator[Any]:
        try:
            with self._portal.wrap_async_context_manager(manager) as value:
                yield (
                    self._iterated(value)
                    if isinstance(value, AsyncIterator)
                    else self._blocking(value)
                )
        except (RuntimeError, futures.CancelledError):
            self._wait(lambda: None)  # raises a clearer error if the client has been closed
            raise

    def _iterated(self, items: AsyncIterator[Any]) -> Iterator[Any]:
        async def take() -> Any:
            return await anext(items, _END)

        while (item := self._wait(take)) is not _END:
            yield self._blocking(item)


def _is_async(kind: type) -> bool:
    is_ours = kind.__module__.startswith("remit.")
    return is_ours and any(map(inspect.iscoroutinefunction, vars(kind).values()))


def _forwarding(method: Callable[..., Any]) -> Any:
    @functools.wraps(method)
    def forward(self: Twin, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(method.__name__, *args, **kwargs)

    return forward


if TYPE_CHECKING:

    class Twinned(Generic[P, R]):
        @overload
        def __get__(self, on: Twin, owner: type) -> Callable[P, R]: ...
        @overload
        def __get__(self, on: object, owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
        def __get__(self, on: object, owner: type) -> Any: ...


def twinned(method: Callable[Concatenate[Any, P], Awaitable[R]]) -> "Twinned[P, R]":
    """For type checkers only: the method is async, except on a twin that inherits it."""
    return method  # type: ignore[return-value]


def waits(
    method: Callable[Concatenate[Any, P], Awaitable[R]],
) -> Callable[Concatenate[Any, P], R]:
    return _forwarding(method)  # type: ignore[no-any-return]


def gives(
    method: Callable[Concatenate[Any, P], object], twin: type[T]
) -> Callable[Concatenate[Any, P], T]:
    return _forwarding(method)  # type: ignore[no-any-return]


def opens(
    method: Callable[Concatenate[Any, P], AbstractAsyncContextManager[Any]], twin: type[T]
) -> Callable[Concatenate[Any, P], AbstractContextManager[T]]:
    return _forwarding(method)  # type: ignore[no-any-return]
