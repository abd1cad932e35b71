"""The app that `benchmarks.plateau` runs. It stands alone so that no role imports the benchmark."""

from pathlib import Path

import remit

NAME = "benchmarks.plateau_app:app"
KEPT_S = 2  # before a session closes, and then again before it leaves Redis and Kafka

app = remit.App(
    "plateau", policy=Path(__file__).parents[1] / "tests/streams/till.cedar", close_after=KEPT_S
)


@app.external(timeout=30, settle=0)
async def pay(number: int) -> int:
    """It sends nothing, so that all the cost is Remit's."""
    return number


@pay.probe
async def find(number: int) -> int | None:
    return None
