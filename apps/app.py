"""An app: the tools that agents may propose, and the policy that governs them."""

import inspect
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, Concatenate, Protocol, Unpack, get_args, overload

import pydantic

from remit.apps.agents import Agents
from remit.apps.domains import Domain, DomainTool, S
from remit.apps.events import AppEvents
from remit.apps.limits import require_one_currency
from remit.apps.operation import Operation
from remit.apps.promises import Stated, promises_of
from remit.apps.signatures import Function, describing
from remit.apps.spelling import schema_of_notes
from remit.apps.tools import P, R, Tool
from remit.apps.versions import Versioned
from remit.apps.views import Fold, View
from remit.kernel.tools import Options
from remit.policy.contracts.groups import BUILT_IN_GROUPS
from remit.policy.contracts.times import zone_named
from remit.policy.control.lineage import terms_of
from remit.schemas.control import UNDO_SUFFIX, Applied, Limit, Renamable, Rename, Safety, ToolSpec
from remit.schemas.errors import RemitError
from remit.schemas.model import checked_name
from remit.text.files import read_text

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,127}")


class Decorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[Concatenate[Operation, P], Awaitable[R]], /
    ) -> Tool[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, Awaitable[R]], /) -> Tool[P, R]: ...


class Registrar:
    """`app.read`, `app.internal` or `app.external`: a decorator, with or without options."""

    def __init__(self, app: "App", safety: Safety) -> None:
        self._app, self._safety = app, safety

    @overload
    def __call__(
        self, function: Callable[Concatenate[Operation, P], Awaitable[R]], /
    ) -> Tool[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, Awaitable[R]], /) -> Tool[P, R]: ...
    @overload
    def __call__(self, /, **options: Unpack[Options]) -> Decorator: ...
    def __call__(self, function: Function | None = None, /, **options: Unpack[Options]) -> Any:
        def register(function: Function) -> Tool[..., Any]:
            return self._app.add(Tool(function, self._safety, options))

        return register(function) if function else register


class App(Agents):
    """`policy` is a Cedar file, found beside the module that makes the app.

    `notes` is the model of what tools note about a session, which policy reads as
    `context.session`. Humans who are needed are reminded every `remind` seconds. `time_zone` is
    that of `context.local`, and of limits and schedules that name no other. A session closes
    for good once it has been idle for `close_after` seconds.
    """

    def __init__(
        self,
        name: str,
        *,
        policy: str | Path,
        notes: type | None = None,
        remind: float = 4 * 3600,
        time_zone: str = "UTC",
        close_after: float | None = None,
    ) -> None:
        if not _NAME.fullmatch(name) or name.partition(".")[0] == "remit":
            raise RemitError(f"{name!r} cannot name an app. Use letters, digits and _ . -")
        if remind < 1:
            raise RemitError("remind is in seconds, and must be at least 1.")
        if close_after is not None and not 3600 <= close_after < 1e10:
            raise RemitError("close_after is in seconds, and must be at least 3600.")
        zone_named(time_zone)
        super().__init__()
        self.time_zone = time_zone
        self.name = name
        self.policy_path = beside_caller(policy)
        self.fragments: list[Path] = []  # the policies of its packs
        self.domains: dict[str, Domain[Any]] = {}
        self._notes, self._remind, self._close_after = notes, remind, close_after
        self.declared_tools: dict[str, Tool[..., Any]] = {}
        self.retired_tools: list[Tool[..., Any]] = []
        self.renames: dict[tuple[Renamable, str], Rename] = {}
        self.promises: list[Stated] = []
        self.views: dict[tuple[str, int], View[Any]] = {}
        self.read = Registrar(self, "read")
        self.internal = Registrar(self, "internal")
        self.external = Registrar(self, "external")

    def add(self, tool: Tool[P, R]) -> Tool[P, R]:
        name = tool.name
        if not _NAME.fullmatch(name) or name.endswith(UNDO_SUFFIX) or name in BUILT_IN_GROUPS:
            raise RemitError(f"{name!r} cannot name a tool. Give it another with name=...")
        if tool.options.get("retired"):
            self.retired_tools.append(tool)
            return tool
        if name in self.declared_tools:
            raise RemitError(f"{self.name} already has a tool called {name}.")
        self.declared_tools[name] = tool
        return tool

    def renamed(self, kind: Renamable, old: str, *, to: str) -> None:
        """Carry the history of a "tool", "field", "limit" or "note" over to its new name.

        A field is an argument's name, or `facts.NAME`. Once this has been applied it can be
        deleted. Where nothing was ever called `old`, it does nothing.
        """
        if kind not in get_args(Renamable):
            kinds = ", ".join(get_args(Renamable))
            raise RemitError(f"{kind!r} cannot be renamed. These can: {kinds}.")
        rename, former = Rename(kind, checked_name(old, kind), checked_name(to, kind)), old
        while former != to and (kind, former) in self.renames:
            former = self.renames[kind, former].old
        if former == to:
            raise RemitError(f"The {kind} {to} is renamed to itself. Keep only the last rename.")
        if self.renames.setdefault((kind, to), rename) != rename:
            raise RemitError(f"The {kind} {to} can go on from one {kind}, but not from two.")

    def promise(
        self,
        says: str,
        *,
        of: str | Sequence[str],
        never: str | None = None,
        without: str | Sequence[str] = (),
        daily: int | Decimal | None = None,
        sum: str | None = None,
    ) -> None:
        """State what no policy may let go. One that is not proved to keep it cannot be applied.

        No call `of` these tools or groups goes for which the Cedar expression `never` holds,
        `without` these roles' approval. Or else: one tool's unattended calls, or their total of the
        field `sum`, come to at most `daily` in a day.
        """
        self.promises.append(Stated(says, of, never, without, daily, sum))

    def domain(self, state: type[S], *, version: int = 1, name: str | None = None) -> Domain[S]:
        """State of the app's own in each session: a pydantic model or dataclass with defaults."""
        return self._add_domain(Domain(Versioned(state, name, version), self.add))

    def _add_domain(self, domain: Domain[S]) -> Domain[S]:
        if self.domains.setdefault(domain.name, domain) is not domain:
            raise RemitError(f"{self.name} already has a domain called {domain.name}.")
        return domain

    def include(self, pack: "App") -> None:
        """Take in all that a `Pack` has so far. A name that is already taken is an error."""
        for tool in (*pack.declared_tools.values(), *pack.retired_tools):
            self.add(tool)
        for domain in pack.domains.values():
            self._add_domain(domain)
        for view in pack.views.values():
            self._add_view(view)
        for rename in pack.renames.values():
            self.renamed(rename.kind, rename.old, to=rename.new)
        self._include_terms(pack)
        self.promises += pack.promises
        self.fragments += [path for path in pack.fragments if path not in self.fragments]

    def events(self) -> AppEvents:
        return AppEvents(self.name, self.domains.values())

    def domain_tools(self) -> dict[str, DomainTool[..., Any]]:
        """What a decider runs itself."""
        tools = self.versions
        return {tool.spec().version: tool for tool in tools if isinstance(tool, DomainTool)}

    def view(
        self,
        *,
        version: int,
        name: str | None = None,
        types: Iterable[str] | None = None,
        by: str | None = None,
        merge: Callable[[Any, Any], Any] | None = None,
    ) -> Callable[[Fold[S]], View[S]]:
        """Register a pure fold of each session's events, or of those with one of `types`.

        Raise `version` whenever the fold changes. Several versions may share a `name`.
        With `by`, it is keyed by that field across sessions, whose states are added or `merge`d.
        """
        return lambda fold: self._add_view(View(fold, version, name, types, by, merge))

    def _add_view(self, view: View[S]) -> View[S]:
        if self.views.setdefault((view.name, view.version), view) is not view:
            raise RemitError(f"{self.name} already has version {view.version} of {view.name}.")
        view.app_events = self.events
        return view

    @property
    def tools(self) -> dict[str, Tool[..., Any]]:
        undos = (tool.undoer for tool in self.declared_tools.values() if tool.undoer)
        return self.declared_tools | {undo.name: undo for undo in undos}

    @property
    def versions(self) -> list[Tool[..., Any]]:
        """Each tool that its workers run: the retired versions, and then those in force."""
        undos = (tool.undoer for tool in self.retired_tools if tool.undoer)
        return [*self.retired_tools, *undos, *self.tools.values()]

    def _retired_versions(self, specs: Iterable[ToolSpec]) -> tuple[str, ...]:
        in_force = {spec.name: spec.version for spec in specs}
        for tool in self.retired_tools:
            if in_force.get(tool.name) in (None, tool.spec().version):
                raise RemitError(
                    f"{tool.name} is retired, but no other version takes its place. Give both "
                    "the same name=, and the new one other arguments or another version=."
                )
        return tuple(tool.spec().version for tool in self.versions[: -len(in_force) or None])

    def manifest(self) -> Applied:
        """What `remit apply` puts in force."""
        specs = tuple(tool.spec(self.time_zone) for _, tool in sorted(self.tools.items()))
        require_one_currency(specs)
        self.events()  # refuses two with one name
        from remit.apps.past_checks import check_pasts  # remit-client has no schema validator

        check_pasts(specs)
        limits: dict[str, Limit] = {}
        for limit in (limit for spec in specs for limit in spec.limits):
            first = limits.setdefault(limit.name, limit)
            if terms_of(first) != terms_of(limit):
                raise RemitError(f"Two tools give the limit {limit.name} different terms.")
        taken = BUILT_IN_GROUPS | self.tools.keys()
        if clashes := sorted(taken.intersection(group for spec in specs for group in spec.groups)):
            raise RemitError(f"{clashes[0]} names a tool or a built-in group. Rename the group.")
        with describing(f"the notes of {self.name}"):
            notes = schema_of_notes(pydantic.TypeAdapter(self._notes)) if self._notes else {}
        return Applied(
            app=self.name,
            policy="\n".join(map(read_policy, [self.policy_path, *self.fragments])),
            tools=specs,
            notes_schema=json.dumps(notes, sort_keys=True),
            remind_ms=round(self._remind * 1000),
            agents=self._agent_specs(),
            renames=tuple(self.renames.values()),
            time_zone=self.time_zone,
            retired=self._retired_versions(specs),
            promises=promises_of(self.promises, specs),
            close_after_ms=round(self._close_after * 1000) if self._close_after else None,
        )


def beside_caller(path: str | Path) -> Path:
    """A path as seen from the module that called the constructor that calls this."""
    module = inspect.stack(context=0)[2].frame.f_globals.get("__file__", "module")
    return Path(module).resolve().parent / path


def read_policy(path: Path) -> str:
    return read_text(path, "policy")
