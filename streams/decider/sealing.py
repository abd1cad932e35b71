"""Sealing a partition while it is owned, on a thread of its own so that no write waits for it."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from remit.kernel.partition.ledger import Position
from remit.kernel.partition.merkle import root_of
from remit.kernel.partition.ports import wall_clock
from remit.policy.control.state import Control
from remit.storage.seals import dump_seals, seal_folder
from remit.streams.decider.ports import Rules
from remit.streams.settings import Settings

_log = logging.getLogger("remit.decider")

# A seal replaces its owner's last for this long. No owner replaces another's, so one that took
# over a shortened log leaves the proof of that standing.
_REPLACES_FOR_MS = 3_600_000
_LAST_SEAL_WAIT_S = 2


class Sealer:
    def __init__(self, settings: Settings, number: int) -> None:
        self._key, self._blobs = settings.sealing_key(), settings.vault().blobs
        self._number, self._folder = number, seal_folder(settings.namespace, number)
        self._sealed, self._named_ms, self._control_offset = 0, 0, -1

    def seal(self, committed: Position, control: Control, now_ms: int) -> None:
        """Each seal covers the control topic too, and partition 0 seals for a change there alone.

        That begins at the switch, since an older release could not read such a seal.
        """
        has_news = control.has_switched and control.offset > self._control_offset
        if committed.index == self._sealed and not (has_news and self._number == 0):
            return
        if now_ms >= self._named_ms + _REPLACES_FOR_MS:
            self._named_ms = now_ms
        seal = self._key.seal(self._number, committed.index, root_of(committed.peaks), now_ms)
        if control.has_switched:
            seal = self._key.with_control(seal, control.offset, control.chain)
        self._blobs.write(f"{self._folder}{self._named_ms}", dump_seals([seal]))
        self._sealed, self._control_offset = committed.index, control.offset


@asynccontextmanager
async def sealing(
    settings: Settings, number: int, committed: Callable[[], Position | None], rules: Rules
) -> AsyncIterator[None]:
    """Seal whatever is new at each interval, and once more at the end, but not during a replay."""
    sealer, stop = Sealer(settings, number), threading.Event()

    def run() -> None:
        is_last = False
        while not is_last:
            is_last = stop.wait(settings.seal_every_s)
            try:
                if position := committed():
                    sealer.seal(position, rules.last, wall_clock())
            except Exception as error:  # each blob store has errors of its own
                _log.warning("Partition %d is not sealed, and will try again: %s", number, error)

    thread = threading.Thread(target=run, name=f"sealer-{number}", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        await asyncio.to_thread(thread.join, _LAST_SEAL_WAIT_S)
