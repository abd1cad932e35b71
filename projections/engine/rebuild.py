"""Rebuilding views from offset zero, beside the builds that readers are using."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from remit.apps.app import App
from remit.apps.views import BUILT_IN
from remit.projections.engine.builds import Builds, Slots, earlier, open_builds
from remit.projections.engine.eviction import Evictor
from remit.projections.engine.feeder import Fed, catch_up
from remit.projections.engine.rebuild_processes import helping, shares
from remit.projections.engine.redis_layout import Build
from remit.projections.known import Known, known, latest
from remit.schemas.errors import RemitError
from remit.streams.settings import Settings

Progress = Callable[[int, int], None]  # offsets read, and offsets to read

_REPORT_EVERY_S = 0.2


def rebuild(
    settings: Settings,
    app: App | None = None,
    views: Sequence[str] = (),
    progress: Progress = lambda done, total: None,
) -> list[str]:
    """Build the latest version of the named views, or of all, switch to it, and give their names.

    It blocks, needs no projector, and resumes a rebuild that was cut short.
    """
    folds = known(app, settings.vault())
    versions = _chosen(folds, views)
    with open_builds(settings) as builds:
        ends, fed = builds.ends(), {}
        for name, version in versions.items():
            builds.drop(name, lambda _, build: build.log != builds.log)
            build = builds.begin(name, version, ends, partial(_is_not_begun, version))
            assert build, "it was begun, now or earlier"
            fed[build] = folds[name, version]
        _finish(builds, fed, progress)
    return list(versions)


def begin(settings: Settings, view: str) -> None:
    """Start a rebuild of the active version and return. Projectors carry it out."""
    with open_builds(settings) as builds:
        active = builds.all().get(view, {}).get("active")
        if active is None:
            raise RemitError(f"No view called {view} has been built. List them with: remit views")
        builds.begin(view, active.version, builds.ends(), lambda slots: "next" not in slots)


def roll_back(
    settings: Settings,
    view: str,
    app: App | None = None,
    progress: Progress = lambda done, total: None,
) -> None:
    """Go back to the previous build, once it has caught up with what it missed."""
    folds = known(app, settings.vault())
    with open_builds(settings) as builds:
        previous = earlier(view, builds.all().get(view, {}))
        if (view, previous.version) not in folds:
            raise RemitError(
                f"Going back needs the fold of version {previous.version} of {view}. "
                "Name an app that has it with --app."
            )
        build = builds.recall(view)
        _finish(builds, {build: folds[view, build.version]}, progress)


def discard(settings: Settings, views: Sequence[str] = (), *, active: bool = False) -> None:
    """Delete the next and previous builds of these views, or of all, and perhaps the `active`."""
    with open_builds(settings) as builds:
        present = builds.all()
        if unknown := set(views) - set(present):
            raise RemitError(f"There is no view called {min(unknown)}. List them with: remit views")
        for view in views or present:
            builds.drop(view, lambda slot, _: active or slot != "active")


def _chosen(folds: Known, names: Sequence[str]) -> dict[str, int]:
    versions = latest(folds)
    if unknown := set(names) - set(versions):
        raise RemitError(
            f"There is no view called {min(unknown)}. Choose from {', '.join(sorted(versions))}, "
            "or name the app that has it with --app."
        )
    return {name: version for name, version in versions.items() if not names or name in names}


def _is_not_begun(version: int, slots: Slots) -> bool:
    return "next" not in slots or slots["next"].version != version


def _finish(builds: Builds, fed: Fed, progress: Progress) -> None:
    for build in fed:
        builds.retry(build, builds.partitions)
    evictor = Evictor(builds)
    while fed:
        ends, report_at = builds.ends(), 0.0
        for _ in _work(builds, fed, ends):
            if time.monotonic() >= report_at:
                _report(builds, fed, ends, progress)
                report_at = time.monotonic() + _REPORT_EVERY_S
            if evictor.is_due:
                list(evictor.evict(fed))
        list(evictor.evict(fed))
        _report(builds, fed, ends, progress)
        switched = [build for build in fed if builds.switch(build)]
        for build in fed:
            _require_sound(builds, build)
        fed = {build: view for build, view in fed.items() if build not in switched}


def _work(builds: Builds, fed: Fed, ends: dict[int, int]) -> Iterator[None]:
    if shared := [build for build in fed if build.view in BUILT_IN]:
        left = {number: ends[number] - at for number, at in _least(builds, shared, ends).items()}
        own, *others = ({number: ends[number] for number in share} for share in shares(left))
        with helping(builds.settings, shared, others) as helpers:
            yield from catch_up(builds, fed, own)
            while any(helper.poll() is None for helper in helpers):
                time.sleep(0.02)
                yield
    yield from catch_up(builds, fed, ends)


def _least(builds: Builds, some: Iterable[Build], ends: dict[int, int]) -> dict[int, int]:
    """In each partition, the offset of the build that is furthest behind."""
    each_build = [places for build in some if (places := builds.progress(build).places)]
    return {n: min([end, *(places[n].offset for places in each_build)]) for n, end in ends.items()}


def _report(builds: Builds, fed: Fed, ends: dict[int, int], progress: Progress) -> None:
    for build in fed:
        builds.lease(build)
    progress(sum(_least(builds, fed, ends).values()), sum(ends.values()))


def _require_sound(builds: Builds, build: Build) -> None:
    places = builds.progress(build).places
    if not places:
        raise RemitError(f"The new build of {build.view} was discarded, or Redis was flushed.")
    for place in places.values():
        if place.stop:
            raise RemitError(f"Version {build.version} of {build.view} stops at {place.stop}")
