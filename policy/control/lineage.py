"""What an app's tools, limits, fields and notes were called before: a pure fold over its releases.

History stays under the name that it was first kept under, its *stored name*, and a rename points
the new name there. Nothing is copied, so old and new code count together, as does a rollback.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from remit.policy.contracts.json_schema import Reading
from remit.schemas.control import UNDO_SUFFIX, Applied, Limit, Renamable, Rename, ToolSpec
from remit.schemas.errors import Refusal, require
from remit.schemas.hashing import Json
from remit.schemas.partitions import LIMIT

_PSEUDONYM = re.compile(r"/[0-9a-f]{24}\Z")

Named = tuple[Renamable, str]


class Use(NamedTuple):
    """A tool draws on a limit."""

    tool: ToolSpec
    limit: Limit


Counters = Mapping[str, tuple[Use, ...]]  # by the limit's stored name


def once_per_name(tool: str, scope: Iterable[str]) -> str:
    return f"{tool}-once-per-{'-and-'.join(scope)}"


def limit_in(session: str) -> str:
    """The stored name of the limit that a session counts for."""
    return _PSEUDONYM.sub("", session.removeprefix(LIMIT))


def terms_of(limit: Limit) -> tuple[object, ...]:
    """Tools may call the fields by different names, but must count the same kind of thing."""
    when = limit.per, limit.time_zone, limit.window_ms
    return limit.maximum, limit.currency, when, limit.sum is None, len(limit.scope)


def properties_of(schema: str | None) -> dict[str, Json]:
    match json.loads(schema or "{}"):
        case {"properties": dict(properties)}:
            return properties
    return {}


@dataclass(frozen=True, slots=True)
class Lineage:
    aliases: Mapping[Named, str] = field(default_factory=dict)  # to the stored name
    known: frozenset[Named] = frozenset()  # every name that a release has had
    followed: frozenset[Rename] = frozenset()  # each takes effect once, however long it is declared
    once_pers: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # tool, then fields
    counters: Counters = field(default_factory=dict)
    dropped: Counters = field(default_factory=dict)  # until a limit like one takes its place
    aliased_notes: frozenset[str] = frozenset()  # fields that policy has known by an alias

    def stored(self, kind: Renamable, name: str) -> str:
        if kind == "tool" and name.endswith(UNDO_SUFFIX):
            return self.stored(kind, name.removesuffix(UNDO_SUFFIX)) + UNDO_SUFFIX
        return self.aliases.get((kind, name), name)

    def are_same(self, kind: Renamable, one: str, other: str) -> bool:
        return self.stored(kind, one) == self.stored(kind, other)

    def heir(self, kind: Renamable, name: str, names: Iterable[str]) -> str | None:
        """Which of `names` goes on from `name`. That is itself, if it is among them."""
        same = [each for each in names if self.are_same(kind, name, each)]
        return name if name in same else next(iter(same), None)

    def notes_as_stored(self, changes: list[Json]) -> list[Json]:
        return [(verb, self.stored("note", name), value) for verb, name, value in changes]

    def notes_gathered(self, held: dict[str, Json]) -> dict[str, Json]:
        """One left under its field's name, before its alias was known, moves to its stored name."""
        firsts = {name: self.stored("note", name) for name in held if name in self.aliased_notes}
        moved = {name: first for name, first in firsts.items() if first not in held}
        return {moved.get(name, name): value for name, value in held.items()}

    def notes_as_named(self, held: dict[str, Json]) -> dict[str, Json]:
        """A session's notes under each of their names.

        One that is held under both its field's name and its alias keeps both values, so that
        policy is never asked about only one of them.
        """
        if not held:
            return held
        stored = self.notes_gathered(held)
        names = {name: first for (kind, name), first in self.aliases.items() if kind == "note"}
        own = {k: value for k, value in stored.items() if k not in names or k in self.aliased_notes}
        return {name: stored[first] for name, first in names.items() if first in stored} | own

    def after(self, release: Applied) -> "Lineage":
        renamed = self._renamed(release).with_once_pers(release)
        renamed = renamed.with_note_aliases(release, self.known)
        counters: dict[str, tuple[Use, ...]] = {}
        for use in _uses(release):
            name = renamed.stored("limit", use.limit.name)
            _require_fit(use, counters.get(name, ()))
            counters[name] = (*counters.get(name, ()), use)
        earlier = {**self.dropped, **self.counters}
        fresh = {_kind(uses) for name, uses in counters.items() if name not in earlier}
        dropped = {
            name: uses
            for name, uses in earlier.items()
            if name not in counters and _kind(uses) not in fresh
        }
        return replace(renamed, counters=counters, dropped=dropped)

    def _renamed(self, release: Applied) -> "Lineage":
        names, aliases, followed = list(_names(release)), dict(self.aliases), set(self.followed)
        for kind, new in names:
            formers = _formers(release.renames, kind, new)
            # A namespace may have skipped a release, or begin with the old and the new together.
            known = [old for old in formers if (kind, old) in self.known]
            beside = [old for old in reversed(formers) if (kind, old) in names]
            if (olds := known + beside) and (rename := Rename(kind, olds[0], new)) not in followed:
                aliases[kind, new] = self.stored(kind, rename.old)
                followed.add(rename)
        return replace(
            self, aliases=aliases, known=self.known.union(names), followed=frozenset(followed)
        )

    def with_note_aliases(self, release: Applied, known: frozenset[Named]) -> "Lineage":
        """A note's field and its alias are one note, which goes on from whichever has a past."""
        aliases, pairs = dict(self.aliases), _note_aliases(release)
        for name, alias in pairs.items():
            past = (it for it in (alias, name) if ("note", it) in known or ("note", it) in aliases)
            first = self.stored("note", next(past, alias))
            aliases["note", name] = aliases["note", alias] = first
        return replace(self, aliases=aliases, aliased_notes=self.aliased_notes.union(pairs))

    def with_once_pers(self, release: Applied) -> "Lineage":
        """`once_per` names its limit after the tool and the field, so it follows their renames."""
        present = {
            limit.name: (tool.name, *limit.scope)
            for tool, limit in _uses(release)
            if limit.by and limit.name == once_per_name(tool.name, limit.scope)
        }
        once_pers, aliases = {**self.once_pers, **present}, dict(self.aliases)
        firsts: dict[tuple[str, ...], str] = {}
        told = {rename.new for rename in self.followed if rename.kind == "limit"}
        for name, (tool, *scope) in once_pers.items():
            fields = (self.stored("field", by) for by in scope)
            first = firsts.setdefault((self.stored("tool", tool), *fields), name)
            if first != name and name in present and name not in told:
                aliases["limit", name] = self.stored("limit", first)
        return replace(self, aliases=aliases, once_pers=once_pers)


def _uses(release: Applied) -> Iterator[Use]:
    return (Use(tool, limit) for tool in release.tools for limit in tool.limits)


def _names(release: Applied) -> Iterator[Named]:
    for tool in release.tools:
        yield "tool", tool.name
        yield from (("field", name) for name in properties_of(tool.args_schema))
        yield from (("field", f"facts.{name}") for name in properties_of(tool.facts_schema))
        yield from (("limit", limit.name) for limit in tool.limits)
    yield from (("note", name) for name in properties_of(release.notes_schema))
    yield from (("note", name) for name in _note_aliases(release))


def _note_aliases(release: Applied) -> dict[str, str]:
    return Reading(json.loads(release.notes_schema or "{}")).other_names


def _formers(renames: Iterable[Rename], kind: Renamable, name: str) -> list[str]:
    """The names that were declared to lead to this one, the latest first."""
    before = {rename.new: rename.old for rename in renames if rename.kind == kind}
    formers = []
    while name in before:
        formers.append(name := before.pop(name))
    return formers


def _kind(uses: tuple[Use, ...]) -> tuple[bool, bool]:
    return uses[0].limit.sum is None, uses[0].limit.by is None


def _require_fit(use: Use, sharing: Iterable[Use]) -> None:
    for other in (other for other in sharing if other.limit.name != use.limit.name):
        require(
            other.tool.name != use.tool.name and terms_of(other.limit) == terms_of(use.limit),
            Refusal.INVALID_POLICY,
            f"since a rename, the limits {other.limit.name} and {use.limit.name} share one count, "
            "so they need the same terms and different tools; give one a name not used before",
        )
