"""Each tool's own limits and circuit breaker, so that a slow or dead receiver blocks no other."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial

from remit.kernel.tools import Options
from remit.streams.link.fair_queue import Lanes

DEFAULT_CONCURRENCY = 1024
TRIP_AFTER = 10  # failures in a row
FIRST_REST_S, LONGEST_REST_S = 1.0, 30.0


class Throttle:
    """A concurrency limit, a rate limit and a circuit breaker, all for this process alone.

    Work waits here before a lease is asked for, so waiting uses up no attempt.
    Each session has one place in the line, so sessions take turns however much each has waiting.
    """

    def __init__(self, options: Options) -> None:
        self._slots = asyncio.Semaphore(options.get("concurrency", DEFAULT_CONCURRENCY))
        self._spacing_s = 1 / options["rate"] if "rate" in options else 0.0
        self._is_limited = "rate" in options or "concurrency" in options
        self._sessions, self._queue = Lanes(1), asyncio.Lock()
        self._closing = asyncio.Event()
        self._next_s = 0.0
        self._failures = 0
        self._rest_s = FIRST_REST_S
        self._skipped_s = 0.0
        self._in_line: set[asyncio.Task[object] | None] = set()

    @property
    def is_tripped(self) -> bool:
        return self._failures >= TRIP_AFTER

    @property
    def is_free(self) -> bool:
        """Whether work could start at once, with nothing to space out."""
        return not (self._is_limited or self.is_tripped or self._slots.locked())

    @property
    def opens_in_s(self) -> float:
        return max(0, self._next_s - self._now_s())

    @property
    def resting(self) -> set[asyncio.Task[object] | None]:
        """The tasks that wait for nothing but time."""
        return self._in_line if self.opens_in_s else set()

    def skip(self, seconds: float) -> None:
        """For a test's clock. The throttle's own is the event loop's, which nobody can set back."""
        self._skipped_s += seconds
        self._closing.set()

    def _now_s(self) -> float:
        return asyncio.get_running_loop().time() + self._skipped_s

    @asynccontextmanager
    async def turn(self, session: str) -> AsyncIterator[Callable[[], None]]:
        """It gives a function to call if the turn goes unused, so that the next need not wait."""
        if self.is_free:
            async with self._slots:
                yield lambda: None
            return
        async with AsyncExitStack() as held:
            self._in_line.add(task := asyncio.current_task())
            held.callback(self._in_line.discard, task)
            async with self._sessions.through(session):
                await held.enter_async_context(self._slots)
                must_wait = self._spacing_s or self.is_tripped
                give_back = await self._wait_in_line() if must_wait else lambda: None
            self._in_line.discard(task)
            yield give_back

    async def _wait_in_line(self) -> Callable[[], None]:
        """A tripped breaker lets one trial through after each rest, and rests longer each time."""
        async with self._queue:
            while wait_s := self.opens_in_s:
                self._closing.clear()
                try:
                    async with asyncio.timeout(wait_s):
                        await self._closing.wait()
                except TimeoutError:
                    break
            pause_s, rested_s = self._spacing_s, self._rest_s
            if self.is_tripped:
                self._rest_s = min(2 * self._rest_s, LONGEST_REST_S)
                pause_s = max(pause_s, self._rest_s)
            self._next_s = self._now_s() + pause_s
            return partial(self._give_back, self._next_s, rested_s)

    def _give_back(self, next_s: float, rest_s: float) -> None:
        if self._next_s == next_s:  # nobody has had a turn since
            self._next_s, self._rest_s = 0.0, rest_s
            self._closing.set()

    def note(self, *, answered: bool) -> None:
        """A refusal is an answer: the receiver is alive."""
        was_tripped = self.is_tripped
        self._failures = 0 if answered else self._failures + 1
        if self.is_tripped != was_tripped:
            self._rest_s = FIRST_REST_S
            pause_s = max(self._spacing_s, FIRST_REST_S * self.is_tripped)
            self._next_s = self._now_s() + pause_s
            self._closing.set()
