"""How each view stands."""

from collections.abc import Mapping
from typing import Literal

import msgspec

from remit.projections.advance import Stop
from remit.projections.engine import redis_layout
from remit.projections.engine.redis_layout import Build, BuildProgress, Handover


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
    followed: bool  # by a projector
    handover: Handover | None = None  # if it replaced another build


class ViewStatus(msgspec.Struct, frozen=True):
    """It is `behind` if it lags with no projector, and `building` until it first answers."""

    name: str
    state: Literal["live", "behind", "stopped", "building", "missing"]
    active: BuildStatus | None = None
    next: BuildStatus | None = None
    previous: BuildStatus | None = None


def build_status(
    build: Build, progress: BuildProgress, ends: Mapping[int, int], followed: bool
) -> BuildStatus:
    places = progress.places
    lag = sum(redis_layout.lag(place, ends.get(number, 0)) for number, place in places.items())
    return BuildStatus(
        version=build.version,
        decisions=sum(place.index for place in places.values()),
        lag=lag,
        progress=1 - lag / max(sum(ends.values()), 1),
        digest=progress.digest,
        stops=tuple(place.stop for place in places.values() if place.stop),
        followed=followed,
        handover=progress.handover,
    )


def view_status(name: str, builds: Mapping[str, BuildStatus]) -> ViewStatus:
    if active := builds.get("active"):
        if active.stops:
            return ViewStatus(name, "stopped", **builds)
        return ViewStatus(name, "live" if active.followed or not active.lag else "behind", **builds)
    return ViewStatus(name, "building" if builds else "missing", **builds)
