"""The app that `benchmarks.plateau` runs. It stands alone so that no role imports the benchmark."""

from pathlib import Path

from msgspec.structs import replace

import remit

NAME = "benchmarks.plateau_app:app"
KEPT_S = 2  # before a session closes, and then again before it leaves Redis and Kafka


class Hasty(remit.App):
    """Its sessions close sooner than `close_after` allows, so that minutes stand for months."""

    def manifest(self):
        return replace(super().manifest(), close_after_ms=KEPT_S * 1000)


app = Hasty("plateau", policy=Path(__file__).parents[1] / "tests/streams/till.cedar")


@app.external(timeout=30, settle=0)
async def pay(number: int) -> int:
    """It sends nothing, so that all the cost is Remit's."""
    return number


@pay.probe
async def find(number: int) -> int | None:
    return None
