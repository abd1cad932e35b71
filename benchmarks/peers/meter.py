"""Running a driver, and counting the CPU and memory of every process that works for it."""

import json
import os
import tempfile
import time
from contextlib import suppress
from subprocess import PIPE

import psutil

_EVERY_S = 0.5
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
            for process in reversed(_family(driver.pid)):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        if driver.returncode:
            errors.seek(0)
            raise Failed(errors.read().strip().rpartition("\n")[2])
        row = json.loads(driver.stdout.readlines()[-1]) | {"load1": round(os.getloadavg()[0], 2)}
    ended = time.monotonic()
    steady = [each for each in samples if _TAIL_S <= ended - each[0] <= seconds]
    return row | {"parts": _shares(steady, row["calls_per_s"])} if len(steady) > 1 else row


def _ends_within(driver, seconds):
    return bool(psutil.wait_procs([driver], seconds)[0])


def _family(pid):
    with suppress(psutil.NoSuchProcess):
        return [process := psutil.Process(pid), *process.children(recursive=True)]
    return []


def _usage(pid):
    """CPU seconds, memory with shared pages counted once, and the largest resident size."""
    cpu_s = shared = largest = 0
    for process in _family(pid):
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_full_info()
            cpu_s += sum(process.cpu_times()[:4])
            shared, largest = shared + memory.pss, max(largest, memory.rss)
    return cpu_s, shared >> 20, largest >> 20


def _shares(samples, writes_per_s):
    (first_s, first), (last_s, last) = samples[0], samples[-1]
    writes = (last_s - first_s) * writes_per_s
    return {
        part: {
            "cpu_ms_per_write": round(1000 * (last[part][0] - first[part][0]) / writes, 3),
            "memory_mb": max(usage[part][1] for _, usage in samples),
            "largest_process_mb": max(usage[part][2] for _, usage in samples),
        }
        for part in first
    }
