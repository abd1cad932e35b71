"""The ways in which a release makes policy forget earlier calls."""

from collections.abc import Iterator
from functools import partial

from remit.kernel.releases.census import Census
from remit.kernel.releases.release import Counts, Release, Risk
from remit.policy.control.pasts import Kept


def past_risks(release: Release) -> Iterator[Risk]:
    pasts = release.control.pasts
    after = pasts.after(release.after, release.was, release.lineage)
    heirs = {it.prefix: it for it in after.kept.values()}
    for name, old in pasts.kept.items():
        if found := _change(release, old, heirs.get(old.prefix), name in after.kept):
            yield Risk(f"past:{name}", *found, partial(_count, old, release.now_ms))


def _change(
    release: Release, old: Kept, heir: Kept | None, is_declared: bool
) -> tuple[str, str] | None:
    if heir is None and is_declared:
        return (
            "Its tools, `by` or `sum` change, so it starts again, and is unknown until it is full.",
            "If a tool or a field was renamed, declare that with app.renamed. Or else accept the "
            "loss, and then run: remit backfill",
        )
    if heir is None:
        return "No past goes on from it, so its calls are no longer kept.", "Keep it declared."
    for name in old.spec.of:
        if (tool := release.heir(name)) and not heir.is_of(tool.name, release.lineage):
            return f"Calls of {tool.name} no longer enter it.", f"Keep {tool.name} in its `of`."
    return None


def _count(past: Kept, now_ms: int, census: Census) -> Counts:
    opens_ms = -1 if past.spec.within_ms is None else now_ms - past.spec.within_ms
    stakes = (it for (session, _), it in census.entered.items() if session.startswith(past.prefix))
    return {
        "calls that policy can see": sum(
            it.standing == "in_flight" or it.happened_ms > opens_ms for it in stakes
        )
    }
