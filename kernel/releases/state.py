"""What sessions hold under names that the app chose: notes, domains and the app's own events."""

from collections.abc import Iterator
from functools import partial

from remit.kernel.releases.census import Census
from remit.kernel.releases.release import Counts, Release, Risk, if_renamed
from remit.kernel.releases.tools import policy_mentions
from remit.policy.contracts.forms import forms_of, other_names_in


def note_risks(release: Release) -> Iterator[Risk]:
    had, has = forms_of(release.before.notes_schema), forms_of(release.after.notes_schema)
    knew, knows = (other_names_in(it.notes_schema) for it in (release.before, release.after))
    by_stored = {release.lineage.stored("note", name): name for name in has}
    for name in had:
        stored = release.was.stored("note", name)
        heir, count = by_stored.get(stored), partial(_noted, release, stored)
        if heir is None and policy_mentions(release.before.policy, name):
            change = "Policy reads this note, and would no longer see what sessions have noted."
            remedy = if_renamed("note", name, [new for new in has if new not in had])
            yield Risk(f"note:{name}", change, remedy, count)
        elif heir and has[heir] != had[name]:
            # Every call's context holds all the notes, whether or not a rule reads them.
            yield Risk(
                f"note:{name}",
                f"It changes from {had[name]} to {has[heir]}. Policy cannot read the old values, "
                "and denies the calls of sessions that hold one.",
                "Keep it as it is, and add a note with another name beside it.",
                count,
            )
        elif heir and (gone := sorted(path[-1] for path in knew[name] - knows[heir])):
            change = f"Policy would no longer see what was noted inside it as {', '.join(gone)}."
            yield Risk(f"note:{name}", change, "Keep the names of its fields.", count)


def _noted(release: Release, stored: str, census: Census) -> Counts:
    names = {stored, *(it for it in census.noted if release.was.stored("note", it) == stored)}
    return {"sessions with the note": sum(census.noted[name] for name in names)}


def domain_risks(release: Release) -> Iterator[Risk]:
    had, has = ({tool.domain for tool in tools.values()} for tools in (release.had, release.has))
    for name in sorted(filter(None, had - has)):
        yield Risk(
            f"domain:{name}",
            "No handler reads its state any more. A domain with another name starts empty.",
            f'If its class was renamed, keep the stored name: app.domain(..., name="{name}")',
            partial(_with_state, name),
        )


def _with_state(domain: str, census: Census) -> Counts:
    return {"sessions with state": len(census.domains[domain])}


def app_risks(release: Release) -> Iterator[Risk]:
    old, new = release.before.app, release.after.app
    if old != new:
        yield Risk(
            f"app:{old}",
            f"{new} takes its place, since a namespace holds one app. Views and subscribers of "
            f"{new} pass over the events of {old}.",
            f'Give {new} its own REMIT_NAMESPACE, or if it is the same app, keep App("{old}").',
            partial(_of_the_app, release),
        )


def _of_the_app(release: Release, census: Census) -> Counts:
    own = (n for type, n in census.app_events.items() if type.startswith(f"{release.before.app}."))
    return {
        "calls of tools that are removed": sum(census.calls[name] for name in release.removed),
        "events of the app's own": sum(own),
    }
