"""An event loop whose time jumps to the next timer, and whose processes can freeze or die."""

import asyncio
import contextvars
import heapq
import itertools
from functools import partial

EPOCH_MS = 1_800_000_000_000

_PROCESS = contextvars.ContextVar("process", default=None)


class VirtualLoop(asyncio.BaseEventLoop):
    """Callbacks run in the order in which they were scheduled, so a run repeats exactly."""

    def __init__(self):
        super().__init__()
        self._now_s, self._timers, self._count = 0.0, [], itertools.count()

    def time(self):
        return self._now_s

    def call_at(self, when, callback, *args, context=None):
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self._timers, (when, next(self._count), timer))
        return timer

    def run_in_executor(self, executor, function, *args):
        """A thread's work is done at once, since a real one would end at no set time.

        Its process may say how much later the result comes.
        """
        done, process = self.create_future(), _PROCESS.get()
        try:
            finish = partial(done.set_result, function(*args))
        except Exception as error:
            finish = partial(done.set_exception, error)
        if process and process.thread_s:
            self.call_later(process.thread_s(), lambda: done.cancelled() or finish())
        else:
            finish()
        return done

    def _run_once(self):
        if self._ready:
            handle = self._ready.popleft()
        else:
            when, _, handle = heapq.heappop(self._timers)
            self._now_s = max(self._now_s, when)
        process = handle._context.get(_PROCESS)
        if process and process.is_stopped:
            process.backlog.append(handle)
        elif not handle.cancelled():
            handle._run()


class Process:
    """Whatever it calls belongs to it, with every task and timer that this starts."""

    def __init__(self, skew_ms, thread_s=None):
        self._loop, self._skew_ms, self.thread_s = asyncio.get_running_loop(), skew_ms, thread_s
        self.is_stopped, self.backlog = False, []

    def clock(self):
        return EPOCH_MS + int(self._loop.time() * 1000) + self._skew_ms

    def call(self, function, *args):
        context = contextvars.copy_context()
        context.run(_PROCESS.set, self)
        self._loop.call_soon(function, *args, context=context)

    def stop(self):
        """A crash is a stop that nothing ends."""
        self.is_stopped = True

    def go_on(self):
        self.is_stopped = False
        self._loop._ready.extend(self.backlog)
        self.backlog.clear()


def current_process():
    return _PROCESS.get()


def now_s():
    return asyncio.get_running_loop().time()


def later(delay_s, function, *args):
    """The network and the receiver go on, whatever becomes of the process that called."""
    context = contextvars.copy_context()
    context.run(_PROCESS.set, None)
    asyncio.get_running_loop().call_later(delay_s, function, *args, context=context)
