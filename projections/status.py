"""How each view stands."""

from collections.abc import Mapping
from functools import reduce
from operator import xor
from typing import Literal

import msgspec

from remit.projections import layout
from remit.projections.advance import DIGEST_BYTES, Stop
from remit.projections.layout import Build, Standing


class BuildStatus(msgspec.Struct, frozen=True):
    """`lag` counts offsets of the log, and `progress` goes from 0 to 1.

    Two builds of one version that have read the same decisions have the same `digest`.
    """

    version: int
    decisions: int
    lag: int
    progress: float
    digest: str
    stops: tuple[Stop, ...]


class ViewStatus(msgspec.Struct, frozen=True):
    name: str
    state: Literal["live", "stopped", "building", "missing"]
    active: BuildStatus | None = None
    next: BuildStatus | None = None
    previous: BuildStatus | None = None


def build_status(build: Build, standing: Standing, ends: Mapping[int, int]) -> BuildStatus:
    places = standing.places
    lag = sum(layout.lag(place, ends.get(number, 0)) for number, place in places.items())
    return BuildStatus(
        version=build.version,
        decisions=sum(place.index for place in places.values()),
        lag=lag,
        progress=1 - lag / max(sum(ends.values()), 1),
        digest=reduce(xor, (at.digest for at in places.values()), 0).to_bytes(DIGEST_BYTES).hex(),
        stops=tuple(place.stop for place in places.values() if place.stop),
    )


def view_status(name: str, builds: Mapping[str, BuildStatus]) -> ViewStatus:
    if active := builds.get("active"):
        return ViewStatus(name, "stopped" if active.stops else "live", **builds)
    return ViewStatus(name, "building" if builds else "missing", **builds)
