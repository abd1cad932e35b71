"""`remit why` as an operator runs it, on Kafka and Redis."""

import asyncio
import json
import subprocess
import sys

from tests.cluster import environment, running


async def test_why_finds_an_effect_by_the_start_of_its_key(app, settings):
    async def why(*arguments):
        command = [sys.executable, "-m", "remit", "why", *arguments]
        options = {"env": environment(settings), "capture_output": True, "text": True}
        return await asyncio.to_thread(subprocess.run, command, **options)

    async with running(app, settings, ("decider", "outbox", "projector")) as client:
        async with client.task("ticket", agent="support", subject="c1") as run:
            terms = await run.trail.query("terms", read="30 days")
            pay = run.step("pay", rests_on=[terms], confidence=0.8)
            await pay.call("refund", order_id="A1", cents=4_000)
        start = pay.key[:8]
        text, graph, steps, missing = await asyncio.gather(
            why(start), why(start, "--json"), why(start, "--steps", "--json"), why("zz")
        )

    assert "permitted by rule small-refund" in text.stdout
    nodes = {node["kind"]: node for node in json.loads(graph.stdout)["nodes"]}
    assert (nodes["effect"]["id"], nodes["query"]["contents"]["read"]) == (pay.key, "30 days")
    [trajectory] = json.loads(steps.stdout)
    assert [step["confidence"] for step in trajectory["steps"] if step["confidence"]] == [0.8]
    assert (missing.returncode, "No operation's key begins 'zz'" in missing.stderr) == (1, True)
