"""A client process. After a crash it runs each unfinished task again from its first line."""

import asyncio
import sys
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from pathlib import Path

import remit
from tests.chaos.app import app
from tests.chaos.terms import ROWS, WAIT_S, WAITS_EVERY, WRITES_PER_TASK, row_of


class Board:
    """Which tasks may start or are done, and when writes are due, in files that outlive a crash."""

    def __init__(self, folder):
        self._released, self._done = Path(folder, "released"), Path(folder, "done")
        self._released.touch()
        self._done.mkdir(exist_ok=True)
        self._begun = Path(folder, "begun")
        self._begun.mkdir(exist_ok=True)

    def release(self, count):
        with self._released.open("ab") as file:
            file.truncate(count)

    def released(self):
        return self._released.stat().st_size

    def due_s(self, write):
        """Some are due a moment after this is first asked, so a rerun proposes the same call."""
        if write % WAITS_EVERY:
            return 0
        with suppress(FileExistsError):
            (self._begun / str(write)).touch(exist_ok=False)
        return round((self._begun / str(write)).stat().st_mtime) + WAIT_S

    def finish(self, task):
        (self._done / str(task)).touch()

    def done(self):
        return {int(file.name) for file in self._done.iterdir()}


async def write_once(run, board, write):
    tool, bounces = app.tools[row_of(write)], 0
    due = datetime.fromtimestamp(board.due_s(write), UTC)
    while True:
        try:
            result = await run.step(f"write-{write}-{bounces}").call(tool, write=write, due=due)
        except remit.Bounced:
            bounces += 1
        except remit.Ambiguous:
            await asyncio.sleep(2)  # for the operator
        else:
            assert result == write, f"write {write} was given the result {result}"
            return


async def work(client, board, task):
    first = task * WRITES_PER_TASK
    async with client.task(f"task-{task}", agent="chaos") as run:
        for start in range(first, first + WRITES_PER_TASK, len(ROWS)):
            await asyncio.gather(*(write_once(run, board, start + n) for n in range(len(ROWS))))
        await run.complete()
    board.finish(task)


async def connected(stack):
    """A client with only an address cannot start while every decider is down."""
    while True:
        try:
            return await stack.enter_async_context(remit.connect())
        except remit.RemitError as error:
            if "Cannot reach a decider" not in str(error):
                raise
            await asyncio.sleep(0.5)


async def main(folder, share, shares):
    board = Board(folder)
    done, task = board.done(), share
    async with AsyncExitStack() as stack, asyncio.TaskGroup() as tasks:
        client = await connected(stack)
        print("ready", flush=True)
        while True:
            if task >= board.released():
                await asyncio.sleep(0.05)
                continue
            if task not in done:
                tasks.create_task(work(client, board, task))
            task += shares


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], *map(int, sys.argv[2:])))
