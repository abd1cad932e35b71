"""Each declared past: where it is kept, and since when. A pure fold over the releases."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from remit.policy.contracts.forms import field_form
from remit.policy.contracts.units import declared_currency
from remit.policy.control.lineage import Lineage
from remit.schemas.control import Applied, ToolSpec
from remit.schemas.past import PAST, PastSpec

# A decider may go on for a moment under the release before.
_HANDOVER_MS = 60_000


@dataclass(frozen=True, slots=True)
class Kept:
    """`prefix` begins its sessions' names. It has every call since `since_ms`, once that is set."""

    spec: PastSpec
    forms: tuple[str | None, ...]  # of the fields `by`
    prefix: str
    since_ms: int | None
    currency: str = ""  # of its sum, if that is always the same

    def is_known(self, within_ms: int | None, now_ms: int) -> bool:
        opens_ms = 0 if within_ms is None else max(0, now_ms - within_ms)
        return self.since_ms is not None and self.since_ms <= opens_ms

    def is_of(self, tool: str, lineage: Lineage) -> bool:
        return lineage.heir("tool", tool, self.spec.of) is not None


@dataclass(frozen=True, slots=True)
class Pasts:
    kept: Mapping[str, Kept] = field(default_factory=dict)  # by name
    begun: int = 0  # how many there have ever been

    def after(self, release: Applied, was: Lineage, lineage: Lineage) -> "Pasts":
        """A past goes on from one that counts the same thing, even under another name."""
        tools = {tool.name: tool for tool in release.tools}
        declared = {past.name: past for tool in release.tools for past in tool.past}
        spare = {name: it for name, it in self.kept.items() if name not in declared}
        kept, begun = {}, self.begun
        for name, spec in declared.items():
            forms, currency = _forms(spec, tools), _currency(spec, tools)
            formers = [self.kept[name]] if name in self.kept else spare.values()
            alike = (it for it in formers if it.currency in ("", currency))
            former = next((it for it in alike if _goes_on(it, spec, forms, lineage)), None)
            if former:
                spare.pop(former.spec.name, None)
            else:
                begun += 1
                former = Kept(PastSpec(name=name, of=()), forms, f"{PAST}{begun}/{name}/", 0)
            joining = (tool for tool in spec.of if not former.is_of(tool, lineage))
            has_gap = _may_have_run(joining, was, lineage)
            since_ms = None if has_gap else former.since_ms
            kept[name] = Kept(spec, forms, former.prefix, since_ms, currency)
        return Pasts(kept, begun)

    def dated(self, applied_ms: int) -> "Pasts":
        """Those that the release has left with a gap are whole from now on."""
        since_ms = applied_ms + _HANDOVER_MS
        fresh = {
            name: replace(it, since_ms=since_ms)
            for name, it in self.kept.items()
            if it.since_ms is None
        }
        return replace(self, kept={**self.kept, **fresh})

    def backfilled(self, prefix: str, since_ms: int) -> "Pasts":
        filled = {
            name: replace(it, since_ms=min(since_ms, it.since_ms or 0))
            for name, it in self.kept.items()
            if it.prefix == prefix
        }
        return replace(self, kept={**self.kept, **filled})


def _forms(spec: PastSpec, tools: Mapping[str, ToolSpec]) -> tuple[str | None, ...]:
    source = tools.get(next(iter(spec.of), ""))
    return tuple(field_form(source, path) if source else None for path in spec.by)


def _currency(spec: PastSpec, tools: Mapping[str, ToolSpec]) -> str:
    source = tools.get(next(iter(spec.of), ""))
    return declared_currency(source, spec.sum) if source and spec.sum else ""


def _goes_on(former: Kept, spec: PastSpec, forms: tuple[str | None, ...], lineage: Lineage) -> bool:
    def fields(it: PastSpec) -> list[str]:
        return [lineage.stored("field", path) for path in (*it.by, it.sum or "")]

    shares_a_tool = any(former.is_of(tool, lineage) for tool in spec.of)
    return shares_a_tool and former.forms == forms and fields(former.spec) == fields(spec)


def _may_have_run(tools: Iterable[str], was: Lineage, lineage: Lineage) -> bool:
    earlier = [name for kind, name in was.known if kind == "tool"]
    return any(lineage.heir("tool", tool, earlier) for tool in tools)
