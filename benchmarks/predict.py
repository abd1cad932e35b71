"""Score `predict` against nearest neighbours and the base rate, on runs held out of the index.

python -m benchmarks.predict [--traces 'agentdojo_*'] [--plot calibration.png]
"""

import argparse
import re
from collections.abc import Callable, Hashable
from functools import cache
from zlib import crc32

import numpy as np

from benchmarks.corpus import recorded_runs
from remit.insight.precedents import Index, predict
from remit.insight.precedents.fitting import auc_and_brier
from remit.insight.runs import Run, digest
from remit.schemas.forecasts import Score

# Traces do not say which calls write. This guess cuts runs short; the predictor never sees it.
READS = re.compile(r"get|list|read|search|find|check|calculate|think")
METHODS = ("predict", "1 by tools", "1 with args", "10 by tools", "10 with args", "base rate")
STAGES = ("finished", "before the first write")


def task(run: Run) -> int:
    return crc32(f"{run.labels['domain']}/{run.labels['task_id']}".encode())


SPLITS: dict[str, Callable[[Run], Hashable]] = {
    "each model held out": lambda run: run.labels["model"],
    "tasks never seen": lambda run: task(run) % 10,
}


def at_stage(run: Run, stage: str) -> Run:
    writes = [at for at, step in enumerate(run.steps) if not READS.match(step.tool)]
    return run if stage == "finished" else run.so_far(min(writes, default=len(run.steps)))


def paths(run: Run) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return (
        tuple(step.tool for step in run.steps),
        tuple(step.tool + digest(step.arguments) for step in run.steps),
    )


@cache
def edit_distance(a: tuple[str, ...], b: tuple[str, ...]) -> float:
    if set(a).isdisjoint(b):
        return float(bool(a or b))
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, start=1):
        above, row = row, [i]
        for j, y in enumerate(b):
            row.append(min(above[j] + (x != y), above[j + 1] + 1, row[j] + 1))
    return row[-1] / max(len(a), len(b))


def vote(distances: np.ndarray, successes: np.ndarray, neighbours: int) -> float:
    """The nearest runs, ties included, with one vote for the base rate."""
    near = distances <= np.sort(distances)[:neighbours][-1]
    weights = 1 / (0.1 + distances[near])
    return float((weights @ successes[near] + successes.mean()) / (weights.sum() + 1))


def forecasts(
    runs: list[Run], fold_of: Callable[[Run], Hashable], stage: str
) -> tuple[np.ndarray, list[Score]]:
    """A row for each run and a column for each method; and what `predict` said of itself.

    Each fold has an index of its own, so no weight is fitted on a run that it then scores.
    """
    table, claimed = np.zeros((len(runs), len(METHODS))), []
    staged = [at_stage(run, stage) for run in runs]
    every_path = [paths(run) for run in staged]
    for fold in dict.fromkeys(map(fold_of, runs)):
        history = [at for at, run in enumerate(runs) if fold_of(run) != fold]
        successes = np.array([runs[at].outcome == "success" for at in history])
        with Index() as index:
            index.add(runs[at] for at in history)
            for at in (at for at, run in enumerate(runs) if fold_of(run) == fold):
                ours = predict(index, staged[at])
                tools, calls = np.array(
                    [list(map(edit_distance, every_path[at], every_path[h])) for h in history]
                ).T
                rivals = (
                    vote(distances, successes, neighbours)
                    for neighbours in (1, 10)
                    for distances in (tools, (tools + calls) / 2)
                )
                table[at] = (ours.success or ours.base_rate, *rivals, successes.mean())
                claimed += [ours.score] if ours.score else []
    return table, claimed


def plot(tables: dict[tuple[str, str], np.ndarray], successes: np.ndarray, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 7.5), layout="constrained")
    panels = figure.subplots(2, 2, sharex=True, sharey=True).flat
    for axes, ((split, stage), table) in zip(panels, tables.items(), strict=True):
        axes.plot([0, 1], [0, 1], color="0.7", linestyle=":", label="perfect calibration")
        for column, marker, label in ((0, "o", "predict"), (4, "s", "nearest ten")):
            bins = np.array_split(np.argsort(table[:, column], kind="stable"), 8)
            said, seen = (
                [values[b].mean() for b in bins] for values in (table[:, column], successes)
            )
            axes.plot(said, seen, marker=marker, label=label)
        axes.set_title(f"{split.capitalize()}, {stage}", fontsize=10)
    figure.axes[0].legend(frameon=False, fontsize=9)
    figure.supxlabel("Predicted chance of success (each point is an eighth of the runs)", size=10)
    figure.supylabel("Share that succeeded", size=10)
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", default="agentdojo_*", help="a pattern of file names")
    parser.add_argument("--domains", nargs="+", help="use only these domains")
    parser.add_argument("--plot", help="where to save the calibration plot")
    options = parser.parse_args()
    runs = recorded_runs(options.traces)
    runs = [run for run in runs if not options.domains or run.labels["domain"] in options.domains]
    successes = np.array([run.outcome == "success" for run in runs])
    columns = (*METHODS, "its own score")
    print(f"{f'{len(runs)} runs; AUC / Brier score':44}", *(f"{name:>14}" for name in columns))
    tables = {}
    for split, fold_of in SPLITS.items():
        for stage in STAGES:
            tables[split, stage], claimed = forecasts(runs, fold_of, stage)
            found = [auc_and_brier(column, successes) for column in tables[split, stage].T]
            found += [np.mean([(it.auc, it.brier) for it in claimed], axis=0)] if claimed else []
            cells = ("{:.3f} / {:.3f}".format(*pair) for pair in found)
            print(f"{f'{split}, {stage}':44}", *(f"{cell:>14}" for cell in cells), flush=True)
    if options.plot:
        plot(tables, successes, options.plot)


if __name__ == "__main__":
    main()
