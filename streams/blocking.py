"""The client for code with no event loop: the async client, on a thread of its own.

A method that is not named here works all the same. Naming it, in one line, gives it its types.
"""

import asyncio
import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent import futures
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, Concatenate, TypeVar, Unpack, overload

from anyio.from_thread import BlockingPortal, start_blocking_portal

from remit.kernel.tools import P, R, Tool
from remit.schemas.errors import RemitError
from remit.streams.client import Client, connect
from remit.streams.journalling import Terms
from remit.streams.outcomes import Outcome
from remit.streams.run import Run, Step
from remit.streams.settings import Settings
from remit.streams.supervisor import Supervisor

T = TypeVar("T")

_END = object()


class _Twin:
    """Stands for an async object, whose every method it runs on the portal's thread."""

    def __init__(self, portal: BlockingPortal, original: Any) -> None:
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
        return _Twin(self._portal, value) if _is_async(type(value)) else value

    @contextmanager
    def _entered(self, manager: AbstractAsyncContextManager[Any]) -> Iterator[Any]:
        with self._portal.wrap_async_context_manager(manager) as value:
            yield self._blocking(value)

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
    def forward(self: _Twin, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(method.__name__, *args, **kwargs)

    return forward


def _waits(
    method: Callable[Concatenate[Any, P], Awaitable[R]],
) -> Callable[Concatenate[Any, P], R]:
    return _forwarding(method)  # type: ignore[no-any-return]


def _gives(
    method: Callable[Concatenate[Any, P], object], twin: type[T]
) -> Callable[Concatenate[Any, P], T]:
    return _forwarding(method)  # type: ignore[no-any-return]


def _opens(
    method: Callable[Concatenate[Any, P], AbstractAsyncContextManager[Any]], twin: type[T]
) -> Callable[Concatenate[Any, P], AbstractContextManager[T]]:
    return _forwarding(method)  # type: ignore[no-any-return]


class BlockingStep(_Twin):
    name: str
    key: str

    withdraw = _waits(Step.withdraw)

    @overload
    def call(self, tool: Tool[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R: ...
    @overload
    def call(self, tool: str, /, **kwargs: Any) -> Any: ...
    def call(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call("call", *args, **kwargs)

    @overload
    def submit(self, tool: Tool[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Outcome[R]: ...
    @overload
    def submit(self, tool: str, /, **kwargs: Any) -> Outcome[Any]: ...
    def submit(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call("submit", *args, **kwargs)


class BlockingRun(_Twin):
    session: str
    task: str
    agent: str
    number: int
    state: Any
    state_version: int

    step = _gives(Run.step, BlockingStep)
    complete = _waits(Run.complete)
    escalate = _waits(Run.escalate)
    suspend = _waits(Run.suspend)

    def record(self, name: str, make: Callable[[], T], **terms: "Unpack[Terms[T]]") -> T:
        """`make` runs on the caller's thread, so it holds up no other and hears Ctrl-C."""
        needed, made = futures.Future[Any](), futures.Future[T]()

        @functools.wraps(make, updated=())
        async def fetch() -> Any:
            needed.set_result(None)
            return await asyncio.wrap_future(made)

        with self._started(lambda: self._original.record(name, fetch, **terms)) as recorded:
            futures.wait([needed, recorded], return_when=futures.FIRST_COMPLETED)
            if not recorded.done():
                made.set_result(make())
            value: T = recorded.result()
            return value


class BlockingSupervisor(_Twin):
    apply = _waits(Supervisor.apply)
    approve = _waits(Supervisor.approve)
    assign = _waits(Supervisor.assign)
    cancel = _waits(Supervisor.cancel)
    extend = _waits(Supervisor.extend)
    halt = _waits(Supervisor.halt)
    reject = _waits(Supervisor.reject)
    resolve = _waits(Supervisor.resolve)
    resume = _waits(Supervisor.resume)
    revoke = _waits(Supervisor.revoke)
    take_over = _waits(Supervisor.take_over)
    unassign = _waits(Supervisor.unassign)
    undo = _waits(Supervisor.undo)
    withdraw = _waits(Supervisor.withdraw)


class BlockingClient(_Twin):
    """One connection, for any number of threads at once."""

    settings: Settings

    human = _gives(Client.human, BlockingSupervisor)
    task = _opens(Client.task, BlockingRun)

    def using(self, key: str) -> "BlockingClient":
        return BlockingClient(self._portal, self._original.using(key))


_TWINS: dict[type, type[_Twin]] = {
    Client: BlockingClient,
    Run: BlockingRun,
    Step: BlockingStep,
    Supervisor: BlockingSupervisor,
}


@contextmanager
def blocking(opening: AbstractAsyncContextManager[Client]) -> Iterator[BlockingClient]:
    with start_blocking_portal() as portal:
        try:
            with portal.wrap_async_context_manager(opening) as client:
                yield BlockingClient(portal, client)
        finally:
            portal.call(portal.stop, True)  # or another thread's wait would keep it open for days


def connect_blocking(
    settings: Settings | None = None, /, **given: Any
) -> AbstractContextManager[BlockingClient]:
    """`connect`, for a `with` block. The methods are the same, with no `await`."""
    return blocking(connect(settings, **given))
