"""An agent in a process of its own, for the demo to kill. It keeps a case file as it works.

Run it as `python -m remit.shop.clerk FOLDER`. With `--stall`, it stops half-way until it is killed.
"""

import asyncio
import sys
import tempfile
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import remit
from remit.agents.sandbox.port import Finished, Limits, SandboxUnavailable
from remit.agents.sandbox.snapshots import restore_snapshot, take_snapshot
from remit.schemas.payloads import ErasureKey
from remit.storage.blobs import Blobs

TASK, ORDER, STALLED = "ticket-6", "#W0601", "stalled"


async def work(parent: Path, *, stalls: bool) -> None:
    async with (
        remit.connect() as client,
        client.task(TASK, agent="support") as run,
        remit.workspace(run, provider=_Folders(parent, client.vault.blobs)) as files,
    ):
        await run.step("identify").call("find_user_id_by_email", email="customer_6@example.com")
        await run.step("look").call("get_order_details", order_id=ORDER)
        await files.write("open-case", "case.txt", f"{ORDER} is not wanted.")
        await run.step("cancel").call(
            "cancel_pending_order", order_id=ORDER, reason="no longer needed"
        )
        if stalls:
            print(STALLED, flush=True)
            await asyncio.Event().wait()
        await files.write("close-case", "case.txt", await files.read("case.txt") + b" Refunded.")
        await run.complete((await files.read("case.txt")).decode())


class _Folders:
    """Workspaces that hold files and run nothing, so that the demo needs no sandbox."""

    def __init__(self, folder: Path, blobs: Blobs, key: ErasureKey | None = None) -> None:
        self._folder, self._blobs, self._key = folder, blobs, key

    @asynccontextmanager
    async def open(
        self, snapshot: str | None = None, key: ErasureKey | None = None
    ) -> AsyncIterator["_Folders"]:
        with tempfile.TemporaryDirectory(dir=self._folder) as folder:
            if snapshot:
                restore_snapshot(snapshot, Path(folder), self._blobs, Limits(), key)
            yield _Folders(Path(folder), self._blobs, key)

    async def run(self, command: Sequence[str]) -> Finished:
        raise SandboxUnavailable("This workspace only holds files.")

    async def read(self, path: str) -> bytes:
        return (self._folder / path).read_bytes()

    async def write(self, path: str, data: bytes) -> None:
        (self._folder / path).write_bytes(data)

    async def snapshot(self) -> str:
        return take_snapshot(self._folder, self._blobs, Limits(), self._key)


if __name__ == "__main__":
    asyncio.run(work(Path(sys.argv[1]), stalls="--stall" in sys.argv))
