"""Running a driver, and counting the CPU and memory of every process that works for it."""

import json
import os
import tempfile
import time
from contextlib import suppress
from statistics import median
from subprocess import PIPE
from timeit import repeat

import psutil

_EVERY_S = 1.0
_TAIL_S = 1.0  # a driver's last moments go on draining and counting
_PATIENCE_S = 90


class Failed(Exception):
    """A measurement gave no figure."""


def measured(command, seconds, servers=None, **options):
    """The JSON that the command prints last. With `servers` (part: pid), what each part used.

    Only the steady stretch before the end is counted, so nobody is charged for starting up.
    """
    samples, began = [], time.monotonic()
    with (
        tempfile.TemporaryFile("w+") as errors,
        psutil.Popen(command, stdout=PIPE, stderr=errors, text=True, **options) as driver,
    ):
        try:
            while not _ends_within(driver, _EVERY_S):
                if time.monotonic() > began + _PATIENCE_S:
                    raise Failed(f"no result after {_PATIENCE_S} s")
                if servers:
                    parts = servers | {"driver": driver.pid}
                    samples.append((time.monotonic(), {k: _usage(v) for k, v in parts.items()}))
        finally:
            for process in reversed(family(driver.pid)):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        if driver.returncode:
            errors.seek(0)
            raise Failed(errors.read().strip().rpartition("\n")[2])
        row = json.loads(driver.stdout.readlines()[-1]) | {"load1": round(os.getloadavg()[0], 2)}
    ended = time.monotonic()
    steady = [each for each in samples if _TAIL_S <= ended - each[0] <= seconds]
    return row | {"parts": _shares(steady, row["calls_per_s"])} if len(steady) > 1 else row


def fsync_ms(folder):
    """What the disk takes for a small append, which every system here waits for."""
    with tempfile.TemporaryFile(buffering=0, dir=folder) as file:
        took_s = repeat(lambda: (file.write(bytes(500)), os.fsync(file)), number=1, repeat=99)
    return round(1000 * median(took_s), 2)


def _ends_within(driver, seconds):
    return bool(psutil.wait_procs([driver], seconds)[0])


def family(pid):
    with suppress(psutil.NoSuchProcess):
        return [process := psutil.Process(pid), *process.children(recursive=True)]
    return []


def _usage(pid):
    """CPU seconds, memory with shared pages counted once, and the largest resident size."""
    cpu_s = shared = largest = 0
    for process in family(pid):
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_full_info()
            cpu_s += sum(process.cpu_times()[:4])
            shared, largest = shared + memory.pss, max(largest, memory.rss)
    return cpu_s, shared >> 20, largest >> 20


def _shares(samples, writes_per_s):
    first_s, first = samples[0]

    def cpu_ms_per_write(part):
        """Up to its highest reading, since a process that ends takes its count with it."""
        last_s, last = max(samples[1:], key=lambda each: (each[1][part][0], each[0]))
        return 1000 * (last[part][0] - first[part][0]) / ((last_s - first_s) * writes_per_s)

    return {
        part: {
            "cpu_ms_per_write": round(cpu_ms_per_write(part), 3),
            "memory_mb": max(usage[part][1] for _, usage in samples),
            "largest_process_mb": max(usage[part][2] for _, usage in samples),
        }
        for part in first
    }
