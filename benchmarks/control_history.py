"""What `remit halt` and a decider's start cost as releases pile up on the control topic.

    uv run python -m benchmarks.control_history

Two namespaces hold a 500-tool app: one after a single apply, and one after many, each of which
changes some tools. Both are timed in turn, as whole processes, so a busy machine slows both alike.
The operator has a key and no root secret. It starts its own Kafka unless it is given one.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import click
from msgspec.structs import replace

import remit
from benchmarks.scale_app import NAME, app
from remit.infra.kafka import LocalKafka
from remit.schemas.sending import signed_change
from remit.streams import control_snapshots
from tests.cluster import apply, environment, eventually, fresh_settings, role_process, start_ready
from tests.kernel.scene import tool

TOOLS, FIELDS, ROUNDS = 500, 8, 5


def tool_of(number, edition):
    field = {"type": "string", "description": f"As of edition {edition}."}
    schema = {"type": "object", "properties": {f"field_{n}": field for n in range(FIELDS)}}
    spec = tool(f"tool_{number}", args_schema=json.dumps(schema))
    return replace(spec, version=f"{number}-{edition}")


async def release(settings, applies, changed):
    """With no decider running, so none takes a snapshot meanwhile. Returns an operator's key."""
    await apply(app, settings)
    async with remit.connect(settings) as client:
        key = await client.governor.issue("human:operator", roles=["operator", "admin"])
        control, tools = await client.governor.control(), [tool_of(n, 0) for n in range(TOOLS)]
        offset = control.offset
        for edition in range(applies):
            for number in range(edition * changed, (edition + 1) * changed):
                tools[number % TOOLS] = tool_of(number % TOOLS, edition)
            change = replace(control.applied, tools=(*control.applied.tools, *tools))
            record = signed_change(change, offset, key, settings.namespace, client.link.clock())
            offset = await client.link.bus.publish_control(record)
    return key


async def start_s(decider):
    decider.stop()
    began_s = time.monotonic()
    await start_ready(decider)
    return time.monotonic() - began_s


def halt_s(settings, key):
    keyless = settings.model_copy(update={"root_secret": None, "dev": False})
    command, env = (
        [sys.executable, "-m", "remit", "halt"],
        environment(keyless, REMIT_KEY=key.token),
    )
    began_s = time.monotonic()
    said = subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout
    assert "Every partition has acknowledged" in said, said
    return time.monotonic() - began_s


async def measure(kafka, folder, applies, changed):
    times, namespaces = defaultdict(list), {}
    with ExitStack() as stack:
        for count in (1, applies):
            settings = fresh_settings(kafka, None, folder / str(count))
            key = await release(settings, count, changed)
            decider = role_process(NAME, settings, "decider")
            stack.callback(decider.kill)
            times["The first start, with no snapshot", count].append(await start_s(decider))
            snapshot = await eventually(partial(control_snapshots.fetch, settings, key))
            assert not snapshot.control().voids, "an apply was refused"
            namespaces[count] = settings, key, decider
        for _ in range(ROUNDS):
            for count, (settings, key, decider) in namespaces.items():
                times["`remit halt`", count].append(halt_s(settings, key))
                times["A decider's start", count].append(await start_s(decider))
    print(f"| Median seconds | 1 apply | {applies} applies | Ratio |\n|---|---|---|---|")
    for what in dict.fromkeys(what for what, _ in times):
        one, many = (statistics.median(times[what, count]) for count in (1, applies))
        print(f"| {what} | {one:.2f} | {many:.2f} | {many / one:.2f} |")


@click.command(help=__doc__)
@click.option("--applies", type=click.IntRange(2), default=100, show_default=True)
@click.option("--changed", type=click.IntRange(0, TOOLS), default=25, help="Tools, in each apply.")
@click.option("--kafka", metavar="HOST:PORT")
def main(applies, changed, kafka):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        if kafka is None:
            server = LocalKafka(Path(folder) / "kafka")
            stack.callback(server.kill)
            server.start()
        asyncio.run(measure(kafka or server.bootstrap, Path(folder), applies, changed))
    print(f"On {os.cpu_count()} cores, at a load average of {os.getloadavg()[1]:.1f}.")


if __name__ == "__main__":
    main()
