"""Time `predict` over a large index, opening the file afresh for each answer.

python -m benchmarks.predict_speed [--runs 100000]
"""

import argparse
import random
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.corpus import recorded_runs
from remit.insight.precedents import Index, predict
from remit.insight.precedents.success_estimate import fit_of
from remit.insight.runs import Run, Step


def variant(run: Run, number: int) -> Run:
    """A recorded run as another customer's ticket: its own goal, and an entity of its own."""
    ticket = {"ticket_id": f"T{number}"}
    first = [replace(step, arguments=step.arguments | ticket) for step in run.steps[:1]]
    steps = (*first, *run.steps[1:])
    return replace(run, id=str(number), goal=f"{run.goal} T{number}", steps=steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    count = parser.parse_args().runs
    recorded, chance = recorded_runs("*.jsonl"), random.Random(0)
    with tempfile.TemporaryDirectory() as folder:
        path, started = Path(folder, "runs.db"), time.process_time()
        with Index(path) as index:
            index.add(variant(chance.choice(recorded), number) for number in range(count))
        spent_s, size_mb = time.process_time() - started, path.stat().st_size / 1e6
        print(f"{count:,} runs indexed in {spent_s:.0f} s of CPU; {size_mb:.0f} MB")
        started = time.process_time()
        with Index(path) as index:
            for finished in (True, False):
                fit_of(index, finished=finished)
        print(f"both sets of weights fitted in {time.process_time() - started:.0f} s of CPU")
        times_ms = []
        for run in chance.sample([run for run in recorded if run.steps], 100):
            half = run.so_far(len(run.steps) // 2)
            action = Step(run.steps[-1].tool, run.steps[-1].arguments)
            for judged, proposed in ((run, None), (half, None), (half, action)):
                before = np.array([time.perf_counter(), time.process_time()])
                with Index(path) as index:
                    assert predict(index, judged, proposed).precedents
                times_ms.append(([time.perf_counter(), time.process_time()] - before) * 1000)
    for clock, times in zip(("elapsed", "CPU"), np.transpose(times_ms), strict=True):
        median, p99 = np.percentile(times, [50, 99])
        print(f"open and answer, {clock}: median {median:.0f} ms, 99th percentile {p99:.0f} ms")


if __name__ == "__main__":
    main()
