"""Suggest narrow permits for everyone, one organisation or one user."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from remit.insight.runs import EVIDENCE_NOT_CAUSE, digest
from remit.insight.suggest.conditions import Condition, Path, as_approved, permit
from remit.insight.suggest.mining import ORG, USER, Case, Mined, meeting, mine
from remit.insight.suggest.rulings import Ruling

ALGORITHM = "suggest/1"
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


def suggest(
    rulings: Iterable[Ruling], held_when: Mapping[str, str], *, min_approvals: int = 10
) -> list[Suggestion]:
    """Broad rules first; a narrower one appears only if it spares `min_approvals` more.

    `held_when` gives, for each rule that held calls, all that it demands as one Cedar expression.
    """
    if min_approvals < 1:
        raise ValueError(f"min_approvals is {min_approvals}; a rule needs at least 1")
    cases = [Case.of(r) for r in sorted(rulings, key=lambda ruling: (ruling.time_ms, ruling.run))]
    supervised = [case for case in cases if case.ruling.verdict not in ("unattended", "pending")]
    suggestions = []
    for held in _groups(
        supervised, lambda c: (c.ruling.tool, c.ruling.rule, *sorted(c.ruling.roles))
    ):
        first = held[0].ruling
        if first.rule not in held_when:
            raise ValueError(
                f"give the conditions of rule {first.rule!r}, or 'true' if it has none"
            )
        # An objection counts against the tool, whichever rule the call came under.
        bad = [c for c in cases if c.ruling.tool == first.tool and c.ruling.objectionable]
        kept = as_approved(held_when[first.rule], sorted(first.roles))
        for level, scope, mined in _rules(held, bad, min_approvals):
            suggestions.append(_suggestion(level, scope, mined, meeting(scope, held), kept))
    return suggestions


def _groups(cases: list[Case], key: Callable[[Case], Hashable]) -> list[list[Case]]:
    groups = defaultdict(list)
    for case in cases:
        groups[key(case)].append(case)
    return list(groups.values())


def _by(cases: list[Case], *paths: Path) -> list[list[Case]]:
    return _groups(cases, lambda case: tuple(case.fields.get(path) for path in paths))


def _rules(
    held: list[Case], bad: list[Case], least: int
) -> Iterator[tuple[Level, list[Condition], Mined]]:
    waiting = {case for case in held if not case.ruling.objectionable}
    for level, (paths, within) in _LEVELS.items():
        for group in _by(held, *paths):
            fields = group[0].fields
            if paths and paths[-1] not in fields:
                continue
            scope = [Condition(path, "in", (fields[path],)) for path in paths if path in fields]
            objections = meeting(scope, bad)
            peers = [
                [case for case in peer if not case.ruling.objectionable]
                for peer in (_by(group, within) if within else [])
                if len(peer) >= least and any(case.ruling.objectionable for case in peer)
            ]
            while mined := mine([c for c in group if c in waiting], objections, peers, least):
                spared = meeting(mined.conditions, (c for c in group if c in waiting))
                if _speaks_for_one(spared, level):
                    break
                waiting.difference_update(spared)
                yield level, scope, mined


def _speaks_for_one(cases: list[Case], level: Level) -> bool:
    """One organisation's approvals earn nothing for others, nor one user's for colleagues."""
    below = {"everyone": (ORG, USER), "organisation": (USER,), "user": ()}[level]
    return any(path in cases[0].fields and len(_by(cases, path)) == 1 for path in below)


def _suggestion(
    level: Level, scope: list[Condition], mined: Mined, held: list[Case], kept: str
) -> Suggestion:
    first, conditions = held[0].ruling, scope + mined.conditions
    through = [case.ruling for case in meeting(conditions, held)]
    rule_id = f"earned-{first.tool}-{digest([kept, *map(str, conditions)])[:8]}"
    # The exact binomial bound for no errors, with the risk shared among the cuts that were tried.
    error_bound = 1 - (_RISK / mined.tried) ** (1 / len(through))
    return Suggestion(
        rule_id,
        level,
        None if level == "everyone" else first.org,
        first.user if level == "user" else None,
        first.tool,
        first.rule,
        tuple(sorted(first.roles)),
        permit(rule_id, first.tool, conditions, kept),
        Backtest(
            len(held),
            len(through),
            sum(ruling.objectionable for ruling in through),
            round(error_bound, 4),
            tuple(sorted({ruling.agent for ruling in through})),
            tuple(dict.fromkeys(ruling.run for ruling in through)),
        ),
    )
