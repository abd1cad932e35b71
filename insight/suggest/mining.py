"""Find conditions that take in many approved calls and no objectionable one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from remit.insight.suggest.conditions import Condition, Fields, Path, Quantity, Scalar, scalars
from remit.insight.suggest.rulings import Ruling

ORG, USER = ("org",), ("user",)
_FEW_VALUES = 5
# Serial numbers and clocks only grow, so a limit on one would shut out every later call.
_NOT_A_QUANTITY = re.compile(r"(^|_)(id|at|at_ms|time|time_ms|timestamp|date|now)$")


@dataclass(frozen=True, slots=True, eq=False)
class Case:
    ruling: Ruling
    fields: Fields

    @classmethod
    def of(cls, ruling: Ruling) -> "Case":
        whose = {"org": ruling.org, "user": ruling.user}
        return cls(ruling, dict(scalars(ruling.context | whose)))


@dataclass(frozen=True, slots=True)
class Mined:
    conditions: list[Condition]
    tried: int


def meeting(conditions: list[Condition], cases: Iterable[Case]) -> list[Case]:
    return [case for case in cases if all(c.holds(case.fields) for c in conditions)]


def mine(good: list[Case], bad: list[Case], peers: list[list[Case]], least: int) -> Mined | None:
    """The cut that keeps most of `good`, drawn tight around what it keeps.

    `peers` are the approvals of groups that share the rule and have objected to something.
    """
    quantities, choices = _columns(good)
    splits: list[list[Condition]] = [[]]
    splits += [[Condition(p, "in", (v,))] for p, values in choices.items() for v in values]
    cuts = [cut for split in splits for cut in _cuts(split, quantities, good, bad, peers)]
    best = max(cuts, key=lambda cut: len(meeting(cut, good)), default=None)
    if best is None or len(kept := meeting(best, good)) < least:
        return None
    return Mined(_tighten(best, kept), tried=len(splits) * max(1, 2 * len(quantities)))


def _columns(cases: list[Case]) -> tuple[dict[Path, list[Quantity]], dict[Path, list[Scalar]]]:
    """Of the fields that every case has: the quantities, and the choices among a few values."""
    columns: defaultdict[Path, list[Scalar]] = defaultdict(list)
    for case in cases:
        for path, value in case.fields.items():
            columns[path].append(value)
    quantities, choices = {}, {}
    # Facts come first, and so win ties: the agent cannot choose them.
    for path in sorted(columns.keys() - {ORG, USER}, key=lambda path: (path[0] != "facts", path)):
        values = columns[path]
        if len(values) < len(cases) or len(set(map(type, values))) > 1:
            continue
        if (amounts := _signed(cases, path, 1)) and not _NOT_A_QUANTITY.search(path[-1]):
            quantities[path] = amounts
        elif len(set(values)) <= min(_FEW_VALUES, max(2, len(cases) // 3)):
            choices[path] = sorted(set(values))
    return quantities, choices


def _cuts(
    split: list[Condition],
    quantities: Iterable[Path],
    good: list[Case],
    bad: list[Case],
    peers: list[list[Case]],
) -> Iterator[list[Condition]]:
    good, bad = meeting(split, good), meeting(split, bad)
    if not bad:
        yield split
        return
    for path in quantities:
        for sign in (1, -1):
            wall = min(_signed(bad, path, sign), default=2**63)
            # The gap below the first objection is unknown ground, so stop at the last approval:
            # the last of the strictest peer, or one lenient group would speak for all.
            groups = [good, *(meeting(split, peer) for peer in peers)]
            below = [[v for v in _signed(group, path, sign) if v < wall] for group in groups]
            if all(below):
                limit = sign * min(map(max, below))
                yield [*split, Condition(path, "<=" if sign > 0 else ">=", (limit,))]


def _signed(cases: list[Case], path: Path, sign: int) -> list[Quantity]:
    values = (case.fields.get(path) for case in cases)
    return [sign * v for v in values if isinstance(v, Quantity) and not isinstance(v, bool)]


def _tighten(cut: list[Condition], kept: list[Case]) -> list[Condition]:
    """Allow no larger quantity, and no other choice, than someone has approved."""
    quantities, choices = _columns(kept)
    from_below = {condition.path for condition in cut if condition.test == ">="}
    conditions = []
    for path, values in quantities.items():
        floor = min(values) if path in from_below else min(type(values[0])(0), *values)
        top = max(values)
        bounds = [Condition(path, ">=", (floor,)), Condition(path, "<=", (top,))]
        conditions += [Condition(path, "in", (top,))] if floor == top else bounds
    return conditions + [Condition(path, "in", tuple(values)) for path, values in choices.items()]
