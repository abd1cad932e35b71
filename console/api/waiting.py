"""Waiting for a call to end, on one open connection, for days if a human takes days."""

import asyncio
from collections.abc import AsyncIterator

from remit.console.api.errors import HttpError
from remit.console.api.routing import Calling, Shared, keyed_router
from remit.console.api.run_bodies import Proposal
from remit.console.api.runs import Named, Running
from remit.console.api.standings import standing_of
from remit.console.api.stream import HEARTBEAT_S, EventStream, error_frame
from remit.schemas.errors import RemitError

MAX_WAITS = 1000  # for each key

router = keyed_router("runs")


@router.post("/runs/{run}/wait/{name:path}", response_class=EventStream)
async def wait_for_step(
    backend: Shared, caller: Calling, run: Running, name: Named, proposal: Proposal
) -> EventStream:
    """Propose a call and wait for its end. One event comes: a `standing`, or an `error`."""
    if backend.streams[waits := f"waits {caller.key.id}"] >= MAX_WAITS:
        raise HttpError(429, "too_many_streams", f"a key may wait for {MAX_WAITS:,} calls at once")

    async def frames() -> AsyncIterator[str]:
        ending = asyncio.create_task(standing_of(run, name, proposal, to_the_end=True))
        stopping = asyncio.create_task(backend.stopping.wait())
        backend.streams[waits] += 1
        try:
            while not (ending.done() or stopping.done()):
                yield ": waiting\n\n"
                either = ending, stopping
                await asyncio.wait(either, timeout=HEARTBEAT_S, return_when=asyncio.FIRST_COMPLETED)
                await backend.keys.confirmed(caller)
            if ending.done():
                standing = ending.result().model_dump_json(exclude_unset=True)
                yield f"event: standing\ndata: {standing}\n\n"
        except (RemitError, HttpError) as error:
            yield error_frame(error)
        finally:
            backend.streams[waits] -= 1
            ending.cancel()
            stopping.cancel()

    return EventStream(frames())
