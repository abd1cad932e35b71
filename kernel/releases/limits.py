"""The ways in which a release makes a limit start from zero, or count something else."""

from collections.abc import Iterator
from functools import partial
from itertools import zip_longest

from remit.kernel.releases.census import Census
from remit.kernel.releases.release import Counts, Release, Risk, if_renamed
from remit.kernel.rules.operations.reservations import period_at
from remit.policy.contracts.forms import field_form
from remit.policy.contracts.units import PLAIN, cost_unit
from remit.policy.control.lineage import Use, once_per_name

Finding = tuple[str, str]  # the change, and its remedy


def limit_risks(release: Release) -> Iterator[Risk]:
    was, lineage = release.was, release.lineage
    for stored, uses in {**was.dropped, **was.counters}.items():
        if heirs := lineage.counters.get(stored):
            is_in_force = stored in was.counters
            found = next(_changes(release, uses, heirs, is_in_force), None)
        elif stored in was.counters:
            found = "No limit goes on from its count.", _remedy(release, uses[0])
        elif stored not in lineage.dropped:
            change = "An earlier release removed it, and a limit like it now starts from zero."
            found = change, _remedy(release, uses[0])
        else:
            found = None
        if found:
            count = partial(_count, release, stored, uses)
            yield Risk(f"limit:{uses[0].limit.name}", *found, count)


def cost_risks(release: Release) -> Iterator[Risk]:
    """Cents may become a currency that has them."""
    old, new = (cost_unit(tools.values()) for tools in (release.had, release.has))
    if not (old and new and new.currency not in ("", old.currency) and old != PLAIN):
        return
    if old.currency or old.places != new.places:
        yield Risk(
            "currency",
            f"Costs change from {old.currency or old.part} to {new.currency}, so budgets, "
            "`context.spent` and the Trust pages would add the one to the other.",
            'Keep the currency: convert in the tool\'s facts, and give cost="facts.NAME".',
            lambda census: {
                "calls with a cost": sum(
                    census.calls[name] for name, tool in release.had.items() if tool.cost
                )
            },
        )


def _changes(
    release: Release, uses: tuple[Use, ...], heirs: tuple[Use, ...], is_in_force: bool
) -> Iterator[Finding]:
    by_tool = {heir.tool.name: heir for heir in heirs}
    for use in uses:
        tool = release.heir(use.tool.name)
        if is_in_force and tool and tool.name not in by_tool:
            yield f"{tool.name} no longer draws on it.", f"Keep it in the limits of {tool.name}."
    for name, heir in by_tool.items():
        own = [use for use in uses if release.lineage.are_same("tool", use.tool.name, name)]
        # A tool that joins a limit has its own names for the fields, but must count like another.
        differences = [_difference(release, use, heir, bool(own)) for use in own or uses]
        if all(differences):
            yield from filter(None, differences)


def _difference(release: Release, use: Use, heir: Use, is_one_tool: bool) -> Finding | None:
    old, new, are_same = use.limit, heir.limit, release.lineage.are_same
    beside = "Keep it as it is, and add a limit with another name beside it."
    if old.per != new.per:
        return f"Its `per` changes from {old.per} to {new.per}, which starts from zero.", beside
    if old.window_ms != new.window_ms:
        return "Its `window` changes, which starts from zero.", beside
    if old.time_zone != new.time_zone:
        change = f"Its time zone changes from {old.time_zone} to {new.time_zone}"
        return (
            f"{change}, so one period may be counted as two.",
            f'Give it time_zone="{old.time_zone}".',
        )
    if old.currency != new.currency:
        units = " to ".join(it.currency or "whole numbers" for it in (old, new))
        return f"It changes from {units}, which would be added together.", beside
    scopes = list(zip_longest(old.scope, new.scope))
    for term, before, after in (*(("by", *it) for it in scopes), ("sum", old.sum, new.sum)):
        change = f"In {heir.tool.name}, its `{term}` changes from {before} to {after}."
        if (before is None) != (after is None):
            return change, beside
        if is_one_tool and before and after and not are_same("field", before, after):
            return change, if_renamed("field", before, [after])
    for old_by, new_by in scopes:
        was, now = field_form(use.tool, old_by), field_form(heir.tool, new_by)
        if was != now and (use.tool.version, old_by) != (heir.tool.version, new_by):
            return (
                f"In {heir.tool.name}, {new_by} changes from {was} to {now}, "
                "so no value matches one that was counted.",
                "Count by a fact that keeps the old type, and add: "
                f'app.renamed("field", "{old_by}", to="facts.NAME")',
            )
    return None


def _remedy(release: Release, use: Use) -> str:
    """The rename that most likely happened."""
    tool, limit = use
    fresh = [
        heir
        for stored, heirs in release.lineage.counters.items()
        if stored not in release.was.counters
        for heir in heirs
    ]
    if not fresh:
        return f"Keep it in the limits of {tool.name}, or of the tool that takes its place."
    if len(fresh) == 1 and _is_once_per(use) and _is_once_per(fresh[0]):
        [(new_tool, new)] = fresh
        is_same_tool = release.lineage.are_same("tool", tool.name, new_tool.name)
        changed = [(a, b) for a, b in zip_longest(limit.scope, new.scope) if a != b]
        if is_same_tool and len(changed) == 1 and all(changed[0]):
            return if_renamed("field", changed[0][0], [changed[0][1]])
        if is_same_tool and changed:
            return "Keep once_per as it is, with its fields in the same order."
        if not release.heir(tool.name):
            return if_renamed("tool", tool.name, [new_tool.name])
    return if_renamed("limit", limit.name, sorted({heir.limit.name for heir in fresh}))


def _is_once_per(use: Use) -> bool:
    return use.limit.name == once_per_name(use.tool.name, use.limit.scope)


def _count(release: Release, stored: str, uses: tuple[Use, ...], census: Census) -> Counts:
    """An open operation will still draw on the old count, unless the release gives it new terms."""
    period, tools = period_at(uses[0].limit, release.now_ms), {use.tool.name for use in uses}
    versions = {tool.version for tool in release.has.values()}
    return {
        "calls counted" + f" for {period}" * (period != "ever"): census.counted[stored, period],
        "open operations": sum(
            op.tool in tools and (op.is_authorised or op.version not in versions)
            for op in census.open.values()
        ),
    }
