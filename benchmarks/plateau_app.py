"""The app that `benchmarks.plateau` runs. It stands alone so that no role imports the benchmark."""

from msgspec.structs import replace

import remit
from benchmarks.scale_app import POLICY, declare_pay

NAME = "benchmarks.plateau_app:app"
KEPT_S = 2  # before a session closes, and then again before it leaves Redis and Kafka


class Hasty(remit.App):
    """Its sessions close sooner than `close_after` allows, so that minutes stand for months."""

    def manifest(self):
        return replace(super().manifest(), close_after_ms=KEPT_S * 1000)


app = Hasty("plateau", policy=POLICY)
pay = declare_pay(app)
