"""The projector role: Faust delivers decisions, and one thread folds them into Redis."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import Any

from confluent_kafka import KafkaException
from redis import RedisError

from remit.apps.app import App
from remit.projections.advance import Unavailable
from remit.projections.engine.builds import open_builds
from remit.projections.engine.faust_app import FaustApp
from remit.projections.engine.feeder import Chunk
from remit.projections.engine.projector import Projector
from remit.projections.known import known
from remit.schemas.errors import RemitError
from remit.storage.archive import ArchiveDamaged
from remit.storage.blobs import BlobError
from remit.streams.instrumentation import vitals
from remit.streams.settings import Settings

_log = logging.getLogger("remit.projector")

TEND_EVERY_S = 1.0
_WAITING_CHUNKS = 32
_START_WAIT_S = 5


async def run_projector(
    app: App, settings: Settings, stop: asyncio.Event, ready: Callable[[], None]
) -> None:
    with ExitStack() as stack:
        builds = await asyncio.to_thread(stack.enter_context, open_builds(settings))
        projector = stack.enter_context(closing(Projector(builds, known(app, settings.vault()))))
        await asyncio.to_thread(projector.tend, {})
        chunks: asyncio.Queue[Chunk] = asyncio.Queue(_WAITING_CHUNKS)

        async def starts(partitions: list[int]) -> dict[int, int]:
            while (found := await _patiently(projector.starts, partitions)) is None:
                pass
            return dict(found)

        # Faust hides an agent's exceptions, so its agent only hands chunks over.
        faust = FaustApp(settings, starts, chunks.put)
        beat = stack.enter_context(vitals.expected("it has not tended the views"))
        folding = asyncio.create_task(_fold(projector, faust, chunks, stop, beat))
        starting = asyncio.create_task(faust.start())
        try:
            await asyncio.wait([folding, starting], return_when=asyncio.FIRST_COMPLETED)
            if starting.done():
                starting.result()
                ready()
            with vitals.asking("it has not been fed decisions", faust.is_fed):
                await folding
        finally:
            folding.cancel()
            await asyncio.wait([starting], timeout=_START_WAIT_S)  # half started, it cannot stop
            starting.cancel()
            await faust.stop()


async def _fold(
    projector: Projector,
    faust: FaustApp,
    chunks: asyncio.Queue[Chunk],
    stop: asyncio.Event,
    beat: Callable[[], None],
) -> None:
    def tend(ends: dict[int, int]) -> None:
        projector.tend(ends)
        beat()

    clock, tend_at = asyncio.get_running_loop().time, 0.0
    while not stop.is_set():
        if faust.crashed:
            raise RemitError(f"The projector's Kafka consumer failed: {faust.crash_reason!r}")
        with suppress(TimeoutError):
            async with asyncio.timeout_at(tend_at):
                first = await chunks.get()
            await asyncio.sleep(0.002)  # for the rest of the same fetch
            waiting = [first, *(chunks.get_nowait() for _ in range(chunks.qsize()))]
            for batch in _rounds(waiting):
                await _patiently(projector.take, batch)
        if clock() >= tend_at:
            await _patiently(tend, faust.ends)
            tend_at = clock() + TEND_EVERY_S


def _rounds(chunks: list[Chunk]) -> list[list[Chunk]]:
    """In order, with no partition twice in a round."""
    rounds: list[dict[int, Chunk]] = [{}]
    for chunk in chunks:
        if chunk.partition in rounds[-1]:
            rounds.append({})
        rounds[-1][chunk.partition] = chunk
    return [list(each.values()) for each in rounds]


async def _patiently(work: Callable[[Any], Any], argument: Any) -> Any:
    """Work that fails here is not lost: its builds fall behind, and are caught up later."""
    try:
        return await asyncio.to_thread(work, argument)
    except (RedisError, KafkaException, Unavailable, BlobError, ArchiveDamaged) as error:
        _log.warning("Views are falling behind: %s", error)
        await asyncio.sleep(1)
        return None
