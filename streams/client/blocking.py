"""The client for code with no event loop: the async client, on a thread of its own.

Every public method is forwarded, with no code here. The twins of `Supervisor` and `Trail` also
inherit their types, through `@twinned`. The others return twins, so they state their own.
"""

import asyncio
import functools
from collections.abc import Callable, Iterator, Mapping
from concurrent import futures
from contextlib import AbstractAsyncContextManager, AbstractContextManager, contextmanager
from typing import Any, TypeVar, Unpack, overload

from anyio.from_thread import start_blocking_portal

from remit.apps.tools import P, R, Tool
from remit.schemas.budgets import Budget, Spend
from remit.streams.client.blocking_proxy import Twin, gives, opens, waits
from remit.streams.client.connection import Client, connect
from remit.streams.client.journal import Terms
from remit.streams.client.outcomes import Outcome
from remit.streams.client.run import Run
from remit.streams.client.step import Step
from remit.streams.client.supervisor import Supervisor
from remit.streams.client.trail import Trail
from remit.streams.settings import Settings

T = TypeVar("T")


class BlockingStep(Twin, of=Step):
    name: str
    key: str

    withdraw = waits(Step.withdraw)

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


class BlockingTrail(Twin, Trail, of=Trail):
    pass


class BlockingRun(Twin, of=Run):
    session: str
    task: str
    agent: str
    number: int
    budget: Budget
    spent: Spend
    input: Any
    state: Any
    state_version: int
    variant: str
    trail: BlockingTrail

    step = gives(Run.step, BlockingStep)
    complete = waits(Run.complete)
    dry_run = waits(Run.dry_run)
    escalate = waits(Run.escalate)
    hand_off = waits(Run.hand_off)
    fail = waits(Run.fail)
    undo_on_failure = waits(Run.undo_on_failure)
    suspend = waits(Run.suspend)

    def child(
        self, name: str, *, budget: Budget | None = None, labels: Mapping[str, str] | None = None
    ) -> AbstractContextManager["BlockingRun"]:
        return self._entered(self._original.child(name, budget=budget, labels=labels))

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


class BlockingSupervisor(Twin, Supervisor, of=Supervisor):
    pass


class BlockingClient(Twin, of=Client):
    """One connection, for any number of threads at once."""

    settings: Settings

    human = gives(Client.human, BlockingSupervisor)
    task = opens(Client.task, BlockingRun)

    def using(self, key: str) -> "BlockingClient":
        return BlockingClient(self._portal, self._original.using(key))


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
