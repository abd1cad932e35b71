"""An agent's twenty steps, in a new process for each line of input, which names where it dies.

It forks, since importing Remit afresh would take most of the test's time.
"""

import asyncio
import os
import signal
import sys
from pathlib import Path

from remit.agents.sandbox import bubblewrap
from remit.agents.sandbox.checkpoints import workspace
from remit.outbox.environments import Bubblewrap
from remit.streams.client.connection import connect

STEPS = 20


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


async def work(folder, program, last_step):
    """Odd steps pay, and it is the receiver that kills those. Even ones change a file."""
    async with connect() as client, client.task("ticket", agent="support") as run:
        provider = Bubblewrap(client.vault.blobs, folder=Path(folder), program=program)
        async with workspace(run, provider=provider) as files:
            for step in range(1, STEPS + 1):
                if step % 2:
                    await run.step(f"step {step}").call("refund", order_id="A1", cents=step)
                    continue
                if step == last_step and step % 4:  # the file is changed, and nothing is saved
                    bubblewrap.take_snapshot = die
                await files.run(f"step {step}", ["sh", "-c", f"echo {step} >> ledger"])
                if step == last_step:
                    die()
            ledger = (await files.read("ledger")).decode().split()
            assert await run.complete(ledger, state=(run.state or 0) + 1)


if __name__ == "__main__":
    for line in sys.stdin:
        if not (pid := os.fork()):
            print(os.getpid(), flush=True)
            asyncio.run(work(*sys.argv[1:], int(line)))
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
