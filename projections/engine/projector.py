"""Keeping builds up to date in the partitions that this process was given. No Faust here.

Live records are folded as they come. Whatever falls behind, because it is new, or Redis was
flushed, or a rebalance dropped records, is brought up by the bulk reader.
"""

import logging
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from remit.projections.engine import redis_layout
from remit.projections.engine.builds import Builds, Slots
from remit.projections.engine.eviction import Evictor
from remit.projections.engine.feeder import Chunk, Fed, catch_up, feed
from remit.projections.engine.redis_layout import Build
from remit.projections.known import Known, latest

_log = logging.getLogger("remit.projector")

NEAR_OFFSETS = 10_000  # a gap this small is closed at once, so that a build can join the live feed


class Projector:
    def __init__(self, builds: Builds, views: Known) -> None:
        self._builds, self._views = builds, views
        self._fed: Fed = {}
        self._ends: Mapping[int, int] = {}
        self._bulk = ThreadPoolExecutor(1, "remit-catch-up")
        self._catching_up: Future[None] | None = None
        self._evictor = Evictor(builds)
        self._closing = threading.Event()

    def close(self) -> None:
        self._closing.set()
        self._bulk.shutdown()

    def starts(self, partitions: list[int]) -> dict[int, int]:
        """Where live reading resumes: at the places in Redis, unless that is far behind."""
        ends = self._builds.ends()
        each_build = [self._builds.progress(build) for build in self._fed]

        def start(number: int) -> int:
            offsets = (each.offset(number) for each in each_build if each.places)
            near = [offset for offset in offsets if 0 <= ends[number] - offset <= NEAR_OFFSETS]
            return min(near, default=ends[number])

        return {number: start(number) for number in partitions}

    def take(self, chunks: Sequence[Chunk]) -> None:
        near = [gap for gap in feed(self._builds, self._fed, chunks) if gap.offsets <= NEAR_OFFSETS]
        if near:
            fed = {gap.build: self._fed[gap.build] for gap in near}
            short = {gap.partition for gap in near}
            ends = {chunk.partition: chunk.end for chunk in chunks if chunk.partition in short}
            self._catch_up(fed, ends, within=2 * NEAR_OFFSETS)

    def tend(self, ends: Mapping[int, int]) -> None:
        """Called about once a second, with where this process's partitions end."""
        builds, views = self._builds, self._settle()
        self._fed = {
            build: view
            for (name, version), view in self._views.items()
            for slot in ("next", "active")
            if (build := views.get(name, {}).get(slot)) and build.version == version
        }
        for build in self._fed:
            builds.follow(build)
        if gained := list(ends.keys() - self._ends.keys()):
            for build in self._fed:
                builds.retry(build, gained)
        # The live feed has had a second to reach the log ends that the last check saw.
        due = {number: end for number, end in self._ends.items() if number in ends}
        self._ends = ends
        if self._catching_up and not self._catching_up.done():
            return
        finished, self._catching_up = self._catching_up, None
        if finished:
            finished.result()
        if late := {b: view for b, view in self._fed.items() if self._is_late(b, due)}:
            self._catching_up = self._bulk.submit(self._catch_up, late, ends)
        elif 0 in ends and self._evictor.is_due:  # one projector is enough
            self._catching_up = self._bulk.submit(self._evict, self._fed)

    def _settle(self) -> dict[str, Slots]:
        """Begin the builds that are missing, and switch to those that have caught up."""
        builds, views = self._builds, self._builds.all()
        ends: Mapping[int, int] = {}
        for name, version in latest(self._views).items():
            slots = views.get(name, {})
            if any(build.log != builds.log for build in slots.values()):
                builds.drop(name, lambda _, build: build.log != builds.log)
                slots = {}
            upcoming = slots.get("next")
            is_needed = partial(_is_missing, version, deletions := builds.deletions())
            if is_needed(slots):
                ends = ends or builds.ends()
                upcoming = builds.begin(name, version, ends, is_needed)
            if active := slots.get("active"):
                is_outlived = partial(_is_outlived, active, deletions)
                if any(is_outlived(*each) for each in slots.items()):
                    builds.drop(name, is_outlived)
            if upcoming:
                if builds.switch(upcoming):
                    _log.info("Readers now see version %d of the view %s", upcoming.version, name)
                views = builds.all()
        return views

    def _is_late(self, build: Build, ends: Mapping[int, int]) -> bool:
        places = self._builds.progress(build).places
        return any(
            not places[number].stop and redis_layout.lag(places[number], end)
            for number, end in ends.items()
            if places
        ) and not self._builds.is_leased(build)

    def _catch_up(self, fed: Fed, ends: Mapping[int, int], within: int = 2**63) -> None:
        for _ in catch_up(self._builds, fed, ends, within):
            if self._closing.is_set():
                return
            if within == 2**63 and self._evictor.is_due:  # or a rebuild would fill Redis
                self._evict(fed)

    def _evict(self, fed: Fed) -> None:
        for _ in self._evictor.evict(fed):
            if self._closing.is_set():
                return


def _is_missing(version: int, deletions: int, slots: Slots) -> bool:
    """A version that was rolled back is still in a slot, and so is not built again."""
    active = slots.get("active")
    if active and active.version == version and "next" not in slots:
        return active.deletions < deletions  # it holds sessions that retention has deleted
    return all(build.version < version for build in slots.values())


def _is_outlived(active: Build, deletions: int, slot: str, build: Build) -> bool:
    """One that was rolled back stays, or it would be built again."""
    return slot == "previous" and build.deletions < deletions and build.version <= active.version
