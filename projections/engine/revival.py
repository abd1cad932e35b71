"""Bringing an evicted session back into Redis, because it has another decision: a late bounce."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from remit.projections.advance import Changes
from remit.projections.engine.builds import Builds
from remit.projections.engine.redis_layout import Build
from remit.projections.evicted import EVICTED_VIEWS, refolded, stub_of
from remit.projections.projection import Projection, Step
from remit.streams.chosen import NotThere, records_at


class Revived(NamedTuple):
    sequences: dict[str, int]
    rows: dict[str, bytes]
    entries: list[str]

    def add_to(self, changes: Changes) -> Changes:
        """The build's digest has counted these rows all along."""
        changes.written = self.rows | changes.written
        left = set(changes.left)
        changes.entered += [entry for entry in self.entries if entry not in left]
        return changes


def revive(
    builds: Builds,
    build: Build,
    view: Projection[Any],
    steps: Sequence[Step],
    seen: Mapping[str, int],
) -> Revived:
    """A session that cannot be brought back is left out, and the fold then stops at it."""
    first = {step.decision.session: step.decision.sequence for step in reversed(steps)}
    absent = {name: due - 1 for name, due in first.items() if due > 1 and name not in seen}
    revived = Revived({}, {}, [])
    stubs = builds.redis.hmget(builds.keys.evicted(build), list(absent)) if absent else ()
    for (name, folded), packed in zip(absent.items(), stubs, strict=True):
        if not packed or len((stub := stub_of(packed)).offsets) < folded:
            continue
        if view.name in EVICTED_VIEWS:
            try:
                records = list(records_at(builds.settings, stub.partition, stub.offsets[:folded]))
            except NotThere:
                continue
            for key, row in refolded(view, records).items():
                revived.rows[key] = view.dump(row)
                revived.entries.extend(view.entries(key, row))
        revived.sequences[name] = folded
    return revived
