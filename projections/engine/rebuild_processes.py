"""Extra processes for a long rebuild. Each folds the built-in views in its share of partitions.

Nothing depends on them: whatever they leave undone, the rebuild does itself.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from remit.projections.engine.builds import open_builds
from remit.projections.engine.feeder import catch_up
from remit.projections.engine.redis_layout import Build
from remit.projections.known import known
from remit.streams.instrumentation.tuning import collect_rarely
from remit.streams.settings import Settings

OFFSETS_PER_PROCESS = 50_000  # fewer would not repay starting one
MOST_PROCESSES = 8


def shares(left: Mapping[int, int]) -> list[list[int]]:
    """Partitions, in groups with about as many offsets left to read."""
    worthwhile = sum(left.values()) // OFFSETS_PER_PROCESS
    count = max(1, min(worthwhile, len(left), os.cpu_count() or 1, MOST_PROCESSES))
    groups: list[list[int]] = [[] for _ in range(count)]
    for number in sorted(left, key=left.__getitem__, reverse=True):
        min(groups, key=lambda group: sum(left[n] for n in group)).append(number)
    return groups


@contextmanager
def helping(
    settings: Settings, builds: list[Build], jobs: list[dict[int, int]]
) -> Iterator[list["subprocess.Popen[bytes]"]]:
    """One process for each job, which says where its partitions end."""
    with ExitStack() as stack:
        processes = []
        for ends in jobs:
            command = [sys.executable, "-P", "-m", __name__]
            # The child has its own OS session, so Ctrl-C stops it only when this block ends.
            process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            assert process.stdin
            with process.stdin as pipe:
                pickle.dump((os.getpid(), settings, builds, ends), pipe)
            processes.append(process)
        yield processes


def _help(parent: int, settings: Settings, wanted: list[Build], ends: dict[int, int]) -> None:
    folds = known(None, settings.vault())
    fed = {build: folds[build.view, build.version] for build in wanted}
    collect_rarely()
    with open_builds(settings) as builds:
        for _ in catch_up(builds, fed, ends):
            if os.getppid() != parent:
                return


if __name__ == "__main__":
    _help(*pickle.load(sys.stdin.buffer))
