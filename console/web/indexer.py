"""The history behind precedents and the Trust pages, kept up by a process of its own.

Indexing a long log takes a core for minutes, which the service's requests must not share.
"""

import asyncio
import logging
import os
import pickle
import sys
import threading
import time
from contextlib import suppress

from remit.insight.trust import Trust
from remit.streams.settings import Settings

_EVERY_S = 2
_LATE_S = 60


class Indexer:
    """It starts when a human first asks, so a service that only agents use pays nothing."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._starting = settings, asyncio.Lock()
        self._trust: Trust | None = None
        self._following: asyncio.Task[None] | None = None
        self._level_s: float | None = None

    async def trust(self) -> Trust:
        async with self._starting:
            if self._trust is None:
                self._trust = await asyncio.to_thread(Trust, self._settings, fresh_s=None)
                self._following = asyncio.create_task(self._follow())
            return self._trust

    @property
    def lag(self) -> str:
        """What a reader should know of the history's age, if anything."""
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
            )
            assert child.stdin and child.stdout
            try:
                child.stdin.write(pickle.dumps(self._settings))  # argv would show its secrets
                async for _ in child.stdout:
                    self._level_s = time.monotonic()
            finally:
                child.stdin.close()
                await child.wait()
            logging.getLogger("remit.http").warning("The history's indexer ended. It starts again.")
            await asyncio.sleep(5 * _EVERY_S)


def _end_with_the_service() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)  # each step of indexing is safe to cut short


def _main() -> None:
    settings = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_the_service, daemon=True).start()
    trust = Trust(settings, fresh_s=None)
    while True:
        trust.catch_up()
        print("level", flush=True)
        time.sleep(_EVERY_S)


if __name__ == "__main__":
    _main()
