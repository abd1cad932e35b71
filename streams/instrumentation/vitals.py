"""Whether a role's work is moving. Each loop that the work depends on beats as it goes round.

That Kafka answers a new connection proves nothing: after a silent cut, a role may still be waiting
on its old ones. So the beats come from the role's own loops and connections. Where no role has set
`current`, as in an agent's process, nothing is asked or kept.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_log = logging.getLogger("remit.monitor")

STALLED_S = 5.0
ASK_EVERY_S = 1.0


class _Beat:
    def __init__(self, complaint: str, within_s: float) -> None:
        self.complaint, self.within_s, self.at_s = complaint, within_s, time.monotonic()

    def __call__(self) -> None:
        self.at_s = time.monotonic()


class Vitals:
    """One role's. Any thread may beat, and any may read."""

    def __init__(self) -> None:
        self.beats: set[_Beat] = set()
        self.failing: str | None = None

    @property
    def stalled(self) -> str | None:
        """Of the loops that are overdue, the one that has been still for longest."""
        now_s, beats = time.monotonic(), self.beats.copy()
        late = [(it.at_s, it.complaint) for it in beats if now_s - it.at_s > it.within_s]
        at_s, what = min(late, default=(0, ""))
        return f"{what} for {now_s - at_s:.0f} s" if late else self.failing


current: ContextVar[Vitals | None] = ContextVar("vitals", default=None)


def failing(complaint: str | None) -> None:
    """For a loop that goes round, and gets nothing done. None takes the complaint back."""
    (current.get() or Vitals()).failing = complaint


@contextmanager
def expected(complaint: str, within_s: float = STALLED_S) -> Iterator[Callable[[], None]]:
    """Gives the function to beat with. `complaint` is what to say, before "for 9 s", if none do."""
    beats, beat = (current.get() or Vitals()).beats, _Beat(complaint, within_s)
    beats.add(beat)
    try:
        yield beat
    finally:
        beats.remove(beat)


@contextmanager
def asking(complaint: str, ask: Callable[[], Awaitable[object]]) -> Iterator[None]:
    """For a connection on which silence is normal: `ask` uses it, and each true answer beats."""
    if current.get() is None:
        yield
        return

    async def keep_asking() -> None:
        while True:
            await asyncio.sleep(ASK_EVERY_S)
            try:
                if await ask():
                    beat()
            except Exception as error:  # whatever the cause, the missing beat reports it
                _log.debug("%s: %r", complaint, error)

    with expected(complaint) as beat:
        task = asyncio.create_task(keep_asking())
        try:
            yield
        finally:
            task.cancel()
