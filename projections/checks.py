"""Folding in memory, away from Redis: to test a fold, or to compare two versions of one."""

import copy
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import FrameType
from typing import Any, NamedTuple

from remit.apps.app import App
from remit.apps.views import S, View, ViewEvent
from remit.projections import custom
from remit.projections.advance import Place, Stop, advance
from remit.projections.custom import Custom
from remit.projections.projection import NO_DECISION, Projection, steps_of
from remit.schemas.envelopes import Record
from remit.schemas.errors import RemitError
from remit.schemas.hashing import Json
from remit.storage.vault import Vault
from remit.streams import log
from remit.streams.kafka import topics
from remit.streams.settings import Settings

Batches = Iterable[Sequence[Record]]  # of one partition, in order
Log = Callable[[int], Batches]

_IMPURE_MODULES = {"time", "posix", "_socket"}
_IMPURE_NAMES = {"open", "datetime.now", "datetime.utcnow", "date.today"}
# Libraries use these to keep track of objects, as in a deep copy, and give neither value back.
_IDENTITIES = {"hash", "id"}
_LIBRARIES = sys.stdlib_module_names | {"pydantic"}


class Folded:
    """What Redis would hold of one view and one partition."""

    def __init__(self, view: Projection[Any], batches: Batches = ()) -> None:
        self.view, self.place = view, Place()
        self.rows: dict[str, bytes] = {}
        self.index: set[str] = set()
        self._sequences: dict[str, int] = {}
        for batch in batches:
            self.take(batch)

    def take(self, records: Sequence[Record]) -> None:
        if not records:
            return
        steps, bad = steps_of(records, self.view.wants)
        last = records[-1]
        end = last.offset + 1 if bad is None else Stop(last.partition, bad, NO_DECISION)
        rows = {key: self.rows[key] for key in self.view.keys(steps) if key in self.rows}
        sessions = {step.decision.session for step in steps}
        sequences = {name: self._sequences.get(name, 0) for name in sessions}
        changes = advance(self.view, self.place, steps, end, rows, sequences)
        self.place = changes.place
        self._sequences |= changes.sequences
        self.rows |= changes.written
        for key in changes.removed:
            del self.rows[key]
        self.index.update(changes.entered)
        self.index.difference_update(changes.left)
        if stop := self.place.stop:
            raise RemitError(f"Version {self.view.version} of {self.view.name} stops at {stop}")


class Difference(NamedTuple):
    session: str
    before: Json
    after: Json


def states(view: View[S], vault: Vault, partitions: Iterable[Batches]) -> dict[str, S]:
    rows = (Folded(Custom(view, vault), batches).rows.items() for batches in partitions)
    if view.by:
        return custom.by_key(view, (each for own in rows for each in own), vault)
    return dict(each for own in rows for each in custom.states(view, view.version, own, vault))


def differences(
    old: View[Any], new: View[Any], vault: Vault, partitions: Iterable[Batches]
) -> Iterator[Difference]:
    """Sessions on which two folds of the very same decisions disagree."""
    for batches in partitions:
        both = [Folded(Custom(view, vault)) for view in (old, new)]
        for batch in batches:
            for folded in both:
                folded.take(batch)
        before, after = (dict(custom.states("", 0, each.rows.items(), vault)) for each in both)
        for session in sorted(before.keys() | after.keys()):
            if before.get(session) != after.get(session):
                yield Difference(session, before.get(session), after.get(session))


def require_deterministic(view: View[Any], vault: Vault, read: Log, partitions: list[int]) -> None:
    """Fold twice, the second time in another order of partitions and watched for impure calls."""
    first = {number: Folded(Custom(view, vault), read(number)).rows for number in partitions}
    watched, calls = copy.copy(view), list[str]()
    watched.fold = _watching(view.fold, calls)
    for number in reversed(partitions):
        again = Folded(Custom(watched, vault), read(number)).rows
        if calls:
            raise RemitError(
                f"The view {view.name} is not deterministic: its fold calls {calls[0]}. "
                "A fold may read only its state and its event."
            )
        if changed := first[number].items() ^ again.items():
            raise RemitError(
                f"The view {view.name} is not deterministic: two folds of the same events "
                f"disagree on the session {min(changed)[0]}. Does it keep anything between calls?"
            )


def check(settings: Settings, app: App) -> list[View[Any]]:
    """Check each of the app's views against the namespace's whole log."""
    if not app.views:
        raise RemitError(f"{app.name} has no views of its own. Add one with @app.view.")
    read, partitions = _log_of(settings)
    for view in app.views.values():
        require_deterministic(view, settings.vault(), read, partitions)
    return list(app.views.values())


def diff(
    settings: Settings, app: App, name: str, versions: Sequence[int] | None = None
) -> Iterator[Difference]:
    """Compare two versions of a view, by default the latest, over the namespace's whole log."""
    present = sorted(version for view, version in app.views if view == name)
    chosen = versions or present[-2:]
    if len(chosen) != 2 or not set(chosen) <= set(present):
        found = ", ".join(map(str, present)) or "none"
        raise RemitError(
            f"A diff needs the folds of both versions of {name}, and {app.name} has: {found}. "
            f'Keep the old fold, under @app.view(name="{name}", version=...).'
        )
    read, partitions = _log_of(settings)
    old, new = (app.views[name, version] for version in chosen)
    return differences(old, new, settings.vault(), map(read, partitions))


def _log_of(settings: Settings) -> tuple[Log, list[int]]:
    """The log up to where it ends now, however often it is read."""
    partitions = list(range(topics.describe(settings).partitions))
    ends = log.ends(settings, "events", partitions)
    return lambda number: log.read(settings, "events", {number: 0}, ends), partitions


def _uses_identity(called: str, caller: FrameType) -> bool:
    if called not in _IDENTITIES or caller.f_code.co_name == "__hash__":
        return False
    return caller.f_globals.get("__name__", "").partition(".")[0] not in _LIBRARIES


def _watching(fold: Callable[..., Any], calls: list[str]) -> Callable[..., Any]:
    """Catch a fold that reads a clock. Folding twice can miss it: both may see one date."""

    def notice(frame: FrameType, what: str, called: Any) -> None:
        if what == "c_call":
            name, module = called.__qualname__, called.__module__
            is_impure = module in _IMPURE_MODULES or name in _IMPURE_NAMES
            if is_impure or name.startswith("Random.") or _uses_identity(name, frame):
                calls.append(f"{name}()")

    def watched(state: Any, event: ViewEvent) -> Any:
        _ = event.data, event.operation  # opening payloads is Remit's own work
        earlier = sys.getprofile()
        sys.setprofile(notice)
        try:
            return fold(state, event)
        finally:
            sys.setprofile(earlier)

    return watched
