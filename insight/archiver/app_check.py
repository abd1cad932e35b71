"""A checkpoint keeps only the views that the archiver's app declares, so it must be the right app.

An archiver that was not restarted for a release would take deleted sessions out of the new
version's totals, for good.
"""

from remit.apps.app import App
from remit.apps.views import BUILT_IN
from remit.policy.control.state import Control
from remit.projections.engine.builds import open_builds
from remit.projections.engine.redis_layout import Build
from remit.schemas.errors import RemitError
from remit.streams.settings import Settings


def require_current(app: App, control: Control, settings: Settings) -> None:
    if control.applied and control.applied.app != app.name:
        raise RemitError(
            f"Nothing is deleted, since the archiver has the app {app.name}, "
            f"and the namespace has {control.applied.app}."
        )
    for build in _in_use(app, settings) if settings.redis else ():
        if (build.view, build.version) not in app.views:
            raise RemitError(
                f"Nothing is deleted, since the archiver's app lacks version {build.version} of "
                f"the view {build.view}, which would lose those sessions. "
                "Give it the release that the projectors run."
            )


def _in_use(app: App, settings: Settings) -> list[Build]:
    """A view that was taken out of the app stays in Redis, but no projector follows it."""
    names = {name for name, _ in app.views}
    with open_builds(settings) as builds:
        own = (slots for view, slots in builds.all().items() if view not in BUILT_IN)
        read = (build for slots in own for slot, build in slots.items() if slot != "previous")
        return [build for build in read if build.view in names or builds.is_followed(build)]
