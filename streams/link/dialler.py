"""Finding the deciders, and keeping a router connected to each."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from remit.schemas.errors import RefusalError, RemitError
from remit.schemas.keys import Key
from remit.streams.direct.frames import Locate
from remit.streams.direct.sockets import dial
from remit.streams.link.router import Router
from remit.streams.settings import Settings

_log = logging.getLogger("remit.direct")

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 0.1, 10.0
_PAUSE_GROWS_BY = 1.25  # slowly, since a takeover lasts some seconds
_HANDSHAKE_S = 5.0


async def greet(address: str, settings: Settings, key: Key | None = None) -> None:
    """Raises `OSError` if no decider of this namespace answers, or else its refusal of the key."""
    router = Router("", 0, None)  # which takes the namespace that the decider names
    if key:
        router.present(key)
    async with asyncio.timeout(_HANDSHAKE_S), dial(address, settings) as decider:
        try:
            await router.shake_hands(decider)
        except RefusalError:
            if key and router.namespace == settings.namespace:
                raise
    if router.namespace != settings.namespace:
        raise ConnectionError(f"what answers there is no decider of {settings.namespace}")


class Dialler:
    def __init__(
        self, router: Router, settings: Settings, find: Callable[[], Awaitable[list[str]]]
    ) -> None:
        self._router, self._settings, self._find = router, settings, find
        self._open: dict[str, asyncio.Task[None]] = {}
        self.failures: dict[str, Exception] = {}  # why each address last failed

    @asynccontextmanager
    async def dialling(self, wait_s: float) -> AsyncIterator[None]:
        """It waits for the first round of connections, but no longer than `wait_s`."""
        first_round = asyncio.Event()
        task = asyncio.create_task(self._keep_dialling(first_round))
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await first_round.wait()
            yield
        finally:
            tasks = [task, *self._open.values()]
            for each in tasks:
                each.cancel()
            await asyncio.wait(tasks)

    async def _keep_dialling(self, first_round: asyncio.Event) -> None:
        router, pause_s = self._router, _FIRST_PAUSE_S
        while True:
            router.wants_dialling.clear()
            if router.keys and not router.has_every_route:
                await self._dial_all()
            first_round.set()
            pause_s = min(pause_s * _PAUSE_GROWS_BY, _LONGEST_PAUSE_S)
            with suppress(TimeoutError):
                async with asyncio.timeout(None if router.has_every_route else pause_s):
                    await router.wants_dialling.wait()
                pause_s = _FIRST_PAUSE_S

    async def _dial_all(self) -> None:
        addresses = dict.fromkeys([*await self._find(), *self._router.addresses])
        settled = {address: asyncio.Event() for address in addresses if address not in self._open}
        for address, event in settled.items():
            self._open[address] = asyncio.create_task(self._talk(address, event))
        for event in settled.values():
            await event.wait()
        if self._settings.address and not self._router.has_every_route:
            self._router.broadcast(Locate())

    async def _talk(self, address: str, settled: asyncio.Event) -> None:
        def welcomed() -> None:
            handshake.reschedule(None)
            self.failures.pop(address, None)
            settled.set()

        try:
            async with (
                asyncio.timeout(_HANDSHAKE_S) as handshake,
                dial(address, self._settings) as it,
            ):
                await self._router.talk(it, welcomed)
        except (OSError, RemitError) as error:
            if str(self.failures.get(address)) != str(error):
                _log.info("No direct route by %s: %s", address, error or "it did not answer")
            self.failures[address] = error
        finally:
            del self._open[address]
            settled.set()
