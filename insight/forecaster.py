"""A worker's forecasts, for a policy that reads them. It keeps an index of its own."""

import asyncio
import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING

from remit.schemas.forecasts import CallForecast
from remit.schemas.orders import Facts
from remit.streams.settings import Settings

if TYPE_CHECKING:
    from remit.insight.trust import Trust

log = logging.getLogger("remit.worker")

WITHIN_S = 10
_PAUSE_S = 0.05


class Forecaster:
    """Nothing is opened until it is first asked. It has one thread, so as to leave tools room."""

    def __init__(self, open_trust: Callable[[], "Trust"]) -> None:
        self._trust, self._thread = cache(open_trust), ThreadPoolExecutor(1, "forecasts")

    @classmethod
    def on_kafka(cls, settings: Settings) -> "Forecaster":
        def open_trust() -> "Trust":
            from remit.insight.trust import Trust  # most workers never need it

            return Trust(settings, fresh_s=None)

        return cls(open_trust)

    async def __call__(self, order: Facts) -> CallForecast | None:
        """None if it cannot say in time, and then policy holds the call."""
        working = self._thread.submit(self._forecast, order, time.monotonic() + WITHIN_S)
        try:
            return await asyncio.wait_for(asyncio.wrap_future(working), WITHIN_S)
        except Exception as error:
            why = str(error) or "the history is still being indexed"
            log.warning("No forecast for %s (%s): %s", order.tool, order.key[:8], why)
            return None

    def _forecast(self, order: Facts, until_s: float) -> CallForecast:
        """An order can come before its decision is committed, so it may have to read again."""
        trust = self._trust()
        args = trust.history.vault.open(order.args)
        while (left_s := until_s - time.monotonic()) > 0:
            if trust.catch_up(left_s) and (forecast := trust.forecast(order.key, args)):
                return forecast
            time.sleep(_PAUSE_S)
        raise TimeoutError
