"""The recorded runs in the folder that REMIT_CORPUS names."""

import os
import sys
from pathlib import Path

from remit.insight.runs import Run
from remit.insight.traces import read_runs


def recorded_runs(pattern: str) -> list[Run]:
    files = sorted(Path(os.environ.get("REMIT_CORPUS", "."), "traces").glob(pattern))
    if not files:
        sys.exit(f"Set REMIT_CORPUS to a folder that holds traces/{pattern}.")
    runs = []
    for file in files:
        for run in read_runs(file):
            if not isinstance(run, Run):
                sys.exit(str(run))
            runs.append(run)
    return runs
