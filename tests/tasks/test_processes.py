"""Two real processes run one task on Kafka."""

import asyncio
import sys

from tests.cluster import environment, running

AGENT = """
import asyncio, sys, remit

async def main():
    async with remit.connect() as client, client.task("ticket", agent="support") as run:
        print("run", run.number, flush=True)
        cents = int(await asyncio.to_thread(input))
        try:
            await run.step(f"refund {cents}").call("refund", order_id="A1", cents=cents)
            print((await run.complete(state=cents)).passed)
        except remit.RefusalError as refusal:
            print(refusal.code)

asyncio.run(main())
"""


async def test_of_two_processes_running_one_task_the_older_is_fenced(app, bank, settings):
    pipes, agents = dict.fromkeys(("stdin", "stdout"), asyncio.subprocess.PIPE), []
    async with running(app, settings):
        try:
            for number in (1, 2):
                agent = await asyncio.create_subprocess_exec(
                    sys.executable, "-c", AGENT, env=environment(settings), **pipes
                )
                agents.append(agent)
                assert await agent.stdout.readline() == b"run %d\n" % number
            assert (await agents[0].communicate(b"1\n"))[0] == b"run_fenced\n"
            assert (await agents[1].communicate(b"2\n"))[0] == b"True\n"
        finally:
            for agent in agents:
                if agent.returncode is None:
                    agent.kill()
    assert bank.amounts == [2]
