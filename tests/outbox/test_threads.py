import asyncio
import threading

import remit
import remit.testing
from tests.cluster import eventually
from tests.connectors.support import PERMIT

HUNG = 40  # more than the loop's own pool has on any machine


async def test_calls_that_hang_in_threads_hold_up_no_other_tool_and_no_receipt():
    app, released, hung = remit.App("shop", policy=PERMIT), threading.Event(), []

    @app.external(timeout=600)
    async def hang(number: int) -> None:
        await asyncio.to_thread(lambda: (hung.append(number), released.wait()))

    @app.external(timeout=600)
    async def export() -> str:
        return await asyncio.to_thread(lambda: "x" * 2**20)  # so its receipt needs the blob store

    async with remit.testing.runtime(app) as it, it.client.task("t", agent="a") as run:
        hanging = asyncio.gather(*(run.step(f"h{n}").call(hang, number=n) for n in range(HUNG)))
        try:
            await eventually(lambda: len(hung) == HUNG)
            assert len(await run.step("export").call(export)) == 2**20
        finally:
            released.set()
            await hanging
