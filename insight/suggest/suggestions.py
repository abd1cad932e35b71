"""Suggest narrow permits for everyone, one organisation or one user."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from shlex import quote
from typing import Literal

from remit.insight.runs import EVIDENCE_NOT_CAUSE, digest
from remit.insight.suggest.bounds import Bounds, Declared, bounds_of, is_unit, named
from remit.insight.suggest.conditions import Condition, Fields, Path, as_approved, permit
from remit.insight.suggest.mining import ORG, USER, VERIFIED, VERSION, Case, Mined, meeting, mine
from remit.insight.suggest.rulings import Ruling

ALGORITHM = "suggest/2"
UNTRUSTED = "untrusted"
_TRUSTED = "!(context has untrusted && context.untrusted)"
_RISK = 0.05

Level = Literal["everyone", "organisation", "user"]
# Each level's scope, and the field that names the groups within it.
_LEVELS: dict[Level, tuple[tuple[Path, ...], Path | None]] = {
    "everyone": ((), ORG),
    "organisation": ((ORG,), USER),
    "user": ((ORG, USER), None),
}


@dataclass(frozen=True, slots=True)
class Backtest:
    supervised: int
    """Calls in the rule's scope that went to a human."""
    let_through: int
    objectionable: int
    error_bound: float
    """With 95% confidence, at most this share of like calls let through would be objectionable."""
    agents: tuple[str, ...]
    runs: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Suggestion:
    id: str
    level: Level
    org: str | None
    user: str | None
    tool: str
    held_by: str
    roles: tuple[str, ...]
    cedar: str
    backtest: Backtest
    algorithm: str = ALGORITHM
    caveat: str = EVIDENCE_NOT_CAUSE
    agent: str = ""
    """The one agent that earned it, and that it frees."""
    unbounded: tuple[str, ...] = ()
    """The fields in which it lets through values that nobody approved."""


@dataclass(frozen=True, slots=True)
class Obstacle:
    """Why the approvals asked for by one rule earn no suggestion."""

    rule: str
    approvals: int
    reason: str


def suggest(
    rulings: Iterable[Ruling],
    held_when: Mapping[str, str],
    *,
    min_approvals: int = 10,
    any_value: Collection[str] = (),
) -> list[Suggestion]:
    """Broad rules first; a narrower one appears only if it spares `min_approvals` more.

    `held_when` gives, for each rule that held calls, all that it demands as one Cedar expression.
    `any_value` names the fields, such as `args.memo`, in which you accept whatever an agent sends.
    """
    found = Search(held_when, min_approvals, any_value).among(rulings)
    return [it for it in found if isinstance(it, Suggestion)]


@dataclass(frozen=True, slots=True)
class Search:
    held_when: Mapping[str, str]
    least: int
    any_value: Collection[str]
    declared: Mapping[str, Declared] = field(default_factory=dict)
    """By tool. With no entry, a tool is known only by the fields that its rulings show."""

    def among(self, rulings: Iterable[Ruling]) -> Iterator[Suggestion | Obstacle]:
        if self.least < 1:
            raise ValueError(f"min_approvals is {self.least}; a rule needs at least 1")
        cases = [Case.of(it) for it in sorted(rulings, key=lambda it: (it.time_ms, it.run))]
        for calls in _groups(cases, lambda case: case.ruling.tool):
            # An objection counts against the tool, whichever rule or agent the call came under.
            bad = [case for case in calls if case.ruling.objectionable]
            shown = Declared(frozenset[Path]().union(*(case.fields for case in calls)))
            declared = self.declared.get(calls[0].ruling.tool, shown)
            for held in _groups(list(filter(self._was_supervised, calls)), _kind):
                yield from self._earned(held, bad, declared)

    def _was_supervised(self, case: Case) -> bool:
        ruling = case.ruling
        if ruling.context.get(UNTRUSTED) and UNTRUSTED not in self.any_value:
            return False
        return bool(ruling.context) and ruling.verdict not in ("unattended", "pending")

    def _earned(
        self, held: list[Case], bad: list[Case], declared: Declared
    ) -> Iterator[Suggestion | Obstacle]:
        first = held[0].ruling
        if first.rule not in self.held_when:
            raise ValueError(
                f"give the conditions of rule {first.rule!r}, or 'true' if it has none"
            )
        good = [case for case in held if not case.ruling.objectionable]
        if len(good) < self.least:
            return
        if unread := [case.ruling for case in bad if not case.ruling.context]:
            yield Obstacle(first.rule, len(good), _unreadable(unread))
            return

        def bound(calls: list[Fields]) -> Bounds:
            return bounds_of(calls, declared, self.any_value)

        found = list(_rules(held, bad, self.least, bound))
        for level, scope, mined in found:
            yield self._suggestion(level, scope, mined, meeting(scope, held))
        if not found and (loose := bound([case.fields for case in good]).loose):
            yield Obstacle(first.rule, len(good), _unboundable(loose))

    def _suggestion(
        self, level: Level, scope: list[Condition], mined: Mined, held: list[Case]
    ) -> Suggestion:
        first, conditions = held[0].ruling, scope + mined.bounds.conditions
        through = [case.ruling for case in meeting(conditions, held)]
        if version := held[0].fields.get(VERSION):
            conditions.insert(0, Condition(VERSION, "in", (version,)))
        kept = as_approved(self.held_when[first.rule], sorted(first.roles))
        frees_untrusted = UNTRUSTED in self.any_value
        trusted = [] if frees_untrusted else [_TRUSTED]

        def written(rule_id: str) -> str:
            return permit(rule_id, first.agent, first.tool, conditions, kept, *trusted)

        rule_id = f"earned-{first.tool}-{digest([written('')])[:8]}"
        # The exact binomial bound for no errors, with the risk shared among the cuts tried.
        error_bound = 1 - (_RISK / mined.tried) ** (1 / len(through))
        return Suggestion(
            rule_id,
            level,
            None if level == "everyone" else first.org,
            first.user if level == "user" else None,
            first.tool,
            first.rule,
            tuple(sorted(first.roles)),
            written(rule_id),
            Backtest(
                len(held),
                len(through),
                sum(ruling.objectionable for ruling in through),
                round(error_bound, 4),
                (first.agent,),
                tuple(dict.fromkeys(ruling.run for ruling in through)),
            ),
            agent=first.agent,
            unbounded=(*map(named, mined.bounds.unbounded), *[UNTRUSTED] * frees_untrusted),
        )


def _unreadable(objections: list[Ruling]) -> str:
    last = objections[-1]
    after = datetime.fromtimestamp(last.time_ms / 1000, UTC) + timedelta(seconds=1)
    return (
        f"A call of {last.tool} in run {last.run[:8]} met an objection, and is now erased, "
        "unreadable or of a version with other fields, so no rule can be shown to keep it out. "
        "To set aside all history up to it, run remit suggest with: "
        f"--since {after:%Y-%m-%dT%H:%M:%S}"
    )


def _unboundable(paths: list[Path]) -> str:
    names = list(map(named, paths))
    return (
        f"No rule can bound {', '.join(names)}: text that keeps changing, a list, or a type that "
        "Cedar cannot compare. Declare an amount as a number. If any value at all is acceptable, "
        f"run remit suggest with: {' '.join(f'--any {quote(name)}' for name in names)}"
    )


def _kind(case: Case) -> Hashable:
    """Approvals add up to a rule only among calls of one kind."""
    it, fields = case.ruling, case.fields
    units = frozenset(each for each in fields.items() if is_unit(each[0]))
    return it.rule, frozenset(it.roles), it.agent, fields.get(VERSION), units


def _groups(cases: list[Case], key: Callable[[Case], Hashable]) -> list[list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[key(case)].append(case)
    return list(groups.values())


def _by(cases: list[Case], *paths: Path) -> list[list[Case]]:
    return _groups(cases, lambda case: tuple(case.fields.get(path) for path in paths))


def _rules(
    held: list[Case], bad: list[Case], least: int, bound: Callable[[list[Fields]], Bounds]
) -> Iterator[tuple[Level, list[Condition], Mined]]:
    waiting = {case for case in held if not case.ruling.objectionable}
    for level, (paths, within) in _LEVELS.items():
        for group in _by(held, *paths):
            fields = group[0].fields
            if paths and paths[-1] not in fields:
                continue
            scope = [Condition(path, "in", (fields[path],)) for path in paths if path in fields]
            objections = meeting(scope, bad)
            if level == "user" and VERIFIED in fields:  # or an agent need only claim the name
                scope.insert(0, Condition(VERIFIED, "in", (True,)))
            peers = [
                [case for case in peer if not case.ruling.objectionable]
                for peer in (_by(group, within) if within else [])
                if len(peer) >= least and any(case.ruling.objectionable for case in peer)
            ]
            while len(good := [case for case in meeting(scope, group) if case in waiting]) >= least:
                mined = mine(good, objections, peers, bound)
                spared = meeting(mined.bounds.conditions, good) if mined else []
                if not mined or len(spared) < least or _speaks_for_one(spared, level):
                    break
                waiting.difference_update(spared)
                yield level, scope, mined


def _speaks_for_one(cases: list[Case], level: Level) -> bool:
    """One organisation's approvals earn nothing for others, nor one user's for colleagues."""
    below = {"everyone": (ORG, USER), "organisation": (USER,), "user": ()}[level]
    return any(path in cases[0].fields and len(_by(cases, path)) == 1 for path in below)
