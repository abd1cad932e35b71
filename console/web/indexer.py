"""The history behind precedents and the Trust pages, kept up by a process of its own.

Indexing a long log takes a core for minutes, and mining it for rules takes seconds, which the
service's requests must not share. Each time that the process is level with the log, it writes a
line: its latest advice.
"""

import asyncio
import logging
import os
import pickle
import sys
import threading
import time
from contextlib import suppress

import msgspec

from remit.insight.suggest.advice import Advice
from remit.insight.trust import Trust
from remit.streams.settings import Settings

_EVERY_S = 2
_LATE_S = 60
_REST = 20  # times as long as the last mining took
_LONGEST_LINE = 1 << 26


class Indexer:
    """It starts when a human first asks, so a service that only agents use pays nothing."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._starting = settings, asyncio.Lock()
        self._trust: Trust | None = None
        self._following: asyncio.Task[None] | None = None
        self._level_s: float | None = None
        self._has_failed = False
        self.advice = Advice((), (), (), 0)

    async def trust(self) -> Trust:
        async with self._starting:
            if self._trust is None:
                self._trust = await asyncio.to_thread(Trust, self._settings, fresh_s=None)
                self._following = asyncio.create_task(self._follow())
            return self._trust

    @property
    def lag(self) -> str:
        """What a reader should know of the history's age, if anything."""
        if self._has_failed:
            return "Remit cannot read the history just now. The service's log has the cause."
        if self._level_s is None:
            return "Remit is still reading the history, so this may be incomplete. Reload shortly."
        late_s = time.monotonic() - self._level_s
        return f"The history is {late_s / 60:.0f} min behind the log." if late_s > _LATE_S else ""

    async def aclose(self) -> None:
        if self._following:
            self._following.cancel()
            with suppress(asyncio.CancelledError):
                await self._following

    async def _follow(self) -> None:
        pipe = asyncio.subprocess.PIPE
        while True:  # it ends with a traceback when Kafka is away, and resumes where it was
            child = await asyncio.create_subprocess_exec(
                sys.executable,
                "-P",
                "-m",
                __name__,
                stdin=pipe,
                stdout=pipe,
                start_new_session=True,
                limit=_LONGEST_LINE,
            )
            assert child.stdin and child.stdout
            try:
                child.stdin.write(pickle.dumps(self._settings))  # argv would show its secrets
                async for line in child.stdout:
                    self.advice = msgspec.json.decode(line, type=Advice)
                    self._level_s, self._has_failed = time.monotonic(), False
            finally:
                child.stdin.close()
                await child.wait()
            self._has_failed = True
            logging.getLogger("remit.http").warning("The history's indexer ended. It starts again.")
            await asyncio.sleep(5 * _EVERY_S)


def _end_with_the_service() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)  # each step of indexing is safe to cut short


def _main() -> None:
    settings = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_the_service, daemon=True).start()
    trust, advice, due_s = Trust(settings, fresh_s=None), b"", float("-inf")
    while True:
        trust.catch_up()
        trust.fit()
        if time.monotonic() >= due_s:
            began_s, advice = time.process_time(), msgspec.json.encode(trust.suggest())
            due_s = time.monotonic() + _REST * (time.process_time() - began_s)
        sys.stdout.buffer.write(advice + b"\n")
        sys.stdout.flush()
        time.sleep(_EVERY_S)


if __name__ == "__main__":
    _main()
