"""A task's workspace. Each step is journalled with a snapshot of the files that it left."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

import pydantic
import pydantic_core

from remit.agents.sandbox.bubblewrap import Bubblewrap
from remit.agents.sandbox.port import Finished, Limits, Provider, Workspace
from remit.schemas.budgets import Spend
from remit.schemas.errors import Refusal, require
from remit.schemas.hashing import digest
from remit.streams.client.journal import journalled
from remit.streams.client.run import Run


@pydantic.with_config(pydantic.ConfigDict(ser_json_bytes="hex", val_json_bytes="hex"))
@dataclass(frozen=True)
class _Step:
    fingerprint: str
    snapshot: str
    finished: Finished | None


class TaskWorkspace:
    """Like a call, each change has a name, and is skipped when the same code runs again.

    Files are restored only when they are needed, and as they were at that point of the code.
    """

    def __init__(self, run: Run, provider: Provider, stack: AsyncExitStack) -> None:
        self._run, self._provider, self._stack = run, provider, stack
        self._snapshot: str | None = None
        self._opened: Workspace | None = None
        self._turn = asyncio.Lock()

    async def run(self, name: str, command: Sequence[str]) -> Finished:
        """Run a program and its arguments, confined."""
        finished = await self._step(name, ["run", *command], lambda files: files.run(command))
        assert finished
        return finished

    async def write(self, name: str, path: str, data: bytes | str) -> None:
        content = data.encode() if isinstance(data, str) else data
        await self._step(name, ["write", path, content], lambda files: files.write(path, content))

    async def read(self, path: str) -> bytes:
        async with self._turn:
            return await (await self._files()).read(path)

    async def _step(
        self,
        name: str,
        what: list[str | bytes],
        change: Callable[[Workspace], Awaitable[Finished | None]],
    ) -> Finished | None:
        fingerprint, made = digest("remit.workspace-step", *what)[:16].hex(), None

        async def make() -> dict[str, object]:
            nonlocal made
            finished = await change(files := await self._files())
            made = await files.snapshot()
            return dict(_STEP.dump_python(_Step(fingerprint, made, finished), mode="json"))

        record = partial(journalled, self._run.channel, name, make, {"reserve": Spend()})
        async with self._turn:
            try:
                step = _STEP.validate_json(pydantic_core.to_json(await record(lambda _: made)))
                require(
                    step.fingerprint == fingerprint,
                    Refusal.KEY_CONFLICT,
                    f"step {name} was another change; a different one needs a different name",
                )
            except BaseException:
                await self._close()  # its files may hold a change that was never journalled
                raise
            if step.snapshot != made:
                await self._close()
            self._snapshot = step.snapshot
        return step.finished

    async def _files(self) -> Workspace:
        if self._opened is None:
            key_id, vault = self._run.channel.began.key_id, self._run.channel.vault
            key = await vault.waiting(vault.key, key_id) if key_id else None
            opening = self._provider.open(self._snapshot, key)
            self._opened = await self._stack.enter_async_context(opening)
        return self._opened

    async def _close(self) -> None:
        self._opened = None
        await self._stack.aclose()


_STEP = pydantic.TypeAdapter(_Step)


@asynccontextmanager
async def workspace(
    run: Run, limits: Limits | None = None, *, provider: Provider | None = None
) -> AsyncIterator[TaskWorkspace]:
    """A sandboxed folder for the task, which is destroyed on leaving and outlives any crash."""
    async with AsyncExitStack() as stack:
        yield TaskWorkspace(run, provider or Bubblewrap(run.channel.vault.blobs, limits), stack)
