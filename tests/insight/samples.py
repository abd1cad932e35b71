"""Small runs for the tests of what history can tell."""

import os
from pathlib import Path

import pytest

from remit.insight.runs import Run, Step
from remit.insight.traces import read_runs

LOOK = Step("get_order", {"order_id": "A1"}, "paid 4200", writes=False)
REFUND = Step("refund", {"order_id": "A1", "cents": 4200}, "done", writes=True)
EMAIL = Step("email", {"to": "buyer@example.com"}, "sent", writes=True)
GOAL = "Refund the broken kettle in order A1"


def runs(prefix, count, *steps, **fields):
    return [Run(f"{prefix}{n}", steps=steps, **{"goal": GOAL} | fields) for n in range(count)]


def recorded(pattern):
    if "REMIT_CORPUS" not in os.environ:
        pytest.skip("REMIT_CORPUS does not name the folder of recorded runs")
    files = sorted(Path(os.environ["REMIT_CORPUS"], "traces").glob(pattern))
    return [run for file in files for run in read_runs(file)]
