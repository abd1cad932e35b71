"""What a far blob store costs: each request to it is made to take 50 ms longer.

The decider, the worker and the client share this process, and each has its own cache of keys.
"""

import asyncio
import itertools
import statistics
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from unittest.mock import patch

from benchmarks.peers.report import table
from benchmarks.scale_app import app, pay
from remit.infra.kafka import LocalKafka
from remit.storage.backends import Folder
from tests.cluster import fresh_settings, running

WRITES, SESSIONS, AT_ONCE = 5, 15, 32
SUBJECTS = {
    "No subject": lambda _: None,
    "A subject that Remit knows": lambda number: f"person-{number % AT_ONCE}",
    "A new subject": lambda number: f"person-{number}",
}

_numbers = itertools.count()


@contextmanager
def delayed(seconds):
    def late(request):
        return lambda *args: time.sleep(seconds) or request(*args)

    with ExitStack() as stack:
        for name in ("read", "exists", "write", "create", "delete", "keys_under"):
            stack.enter_context(patch.object(Folder, name, late(getattr(Folder, name))))
        yield


async def timed_ms(work):
    began_s = time.perf_counter()
    await work
    return 1000 * (time.perf_counter() - began_s)


async def figures(client, subject_of):
    writes = []

    async def session():
        number = next(_numbers)
        async with client.task(f"t{number}", agent="clerk", subject=subject_of(number)) as run:
            for step in range(WRITES):
                writes.append(await timed_ms(run.step(str(step)).call(pay, number=step)))

    sessions = [await timed_ms(session()) for _ in range(SESSIONS)]
    alone = statistics.median(writes), statistics.median(sessions)
    return *alone, await timed_ms(asyncio.gather(*(session() for _ in range(AT_ONCE))))


async def measure(settings):
    rows = [["Near and far, ms", "One write", "A session", f"{AT_ONCE} sessions at once"]]
    async with running(app, settings) as client:
        await figures(client, SUBJECTS["A new subject"])  # it warms up, and makes the known ones
        for name, subject_of in SUBJECTS.items():
            near = await figures(client, subject_of)
            with delayed(0.05):
                far = await figures(client, subject_of)
            rows.append([name, *(f"{a:,.0f} and {b:,.0f}" for a, b in zip(near, far, strict=True))])
    return rows


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, LocalKafka(Path(folder, "kafka")) as kafka:
        settings = fresh_settings(kafka.bootstrap, None, Path(folder, "home"))
        print(*table(asyncio.run(measure(settings))), sep="\n")
