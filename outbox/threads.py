"""Threads for an app's blocking code, kept apart from Remit's own and from one another.

A deadline cannot stop a thread. In the loop's one small pool, a few calls that hang would leave
no thread for any other tool, nor for storing a receipt.
"""

import asyncio
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar
from weakref import WeakSet

T = TypeVar("T")

MAX_THREADS = 256  # for each owner; they are started only as needed

_owner: ContextVar[object] = ContextVar("remit.thread_owner", default=None)
_prepared: WeakSet[asyncio.AbstractEventLoop] = WeakSet()


class _ByOwner(ThreadPoolExecutor):
    def __init__(self) -> None:
        super().__init__(thread_name_prefix="asyncio")
        self._pools: dict[object, ThreadPoolExecutor] = {}

    def submit(self, work: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        if (owner := _owner.get()) is None:
            return super().submit(work, *args, **kwargs)
        if owner not in self._pools:
            self._pools[owner] = ThreadPoolExecutor(MAX_THREADS, "remit-app")
        return self._pools[owner].submit(work, *args, **kwargs)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for pool in self._pools.values():
            pool.shutdown(wait=False, cancel_futures=True)
        super().shutdown(wait, cancel_futures=cancel_futures)


@contextmanager
def own_threads(owner: object) -> Iterator[None]:
    """Inside, `asyncio.to_thread` draws on a pool that belongs to `owner`."""
    if (loop := asyncio.get_running_loop()) not in _prepared:
        _prepared.add(loop)
        loop.set_default_executor(_ByOwner())
    token = _owner.set(owner)
    try:
        yield
    finally:
        _owner.reset(token)
