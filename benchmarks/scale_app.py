"""The app that `benchmarks.scale` runs. It stands alone so that no role imports the benchmark."""

from pathlib import Path

import remit

NAME = "benchmarks.scale_app:app"
NEEDS_A_HUMAN = 1_000_000
POLICY = Path(__file__).parents[1] / "tests/streams/till.cedar"


def declare_pay(app):
    @app.external(timeout=30, settle=0)
    async def pay(number: int) -> int:
        """It sends nothing, so that all the cost is Remit's."""
        return number

    @pay.probe
    async def find(number: int) -> int | None:
        return None

    return pay


app = remit.App("scale", policy=POLICY)
pay = declare_pay(app)
