"""Find conditions that take in many approved calls and no objectionable one."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from remit.insight.suggest.bounds import Bounds, is_quantity, is_serial
from remit.insight.suggest.conditions import (
    Condition,
    Fields,
    Path,
    Quantity,
    Scalar,
    Value,
    fields_of,
    has_literal,
    limit,
    steps_to,
)
from remit.insight.suggest.rulings import Ruling

ORG, USER = ("org",), ("user",)
VERSION, VERIFIED = ("tool_version",), ("user_verified",)
_CUT_ON = ("args", "facts", "session", "spent", "repeats")
_FEW_VALUES = 5


@dataclass(frozen=True, slots=True, eq=False)
class Case:
    ruling: Ruling
    fields: Fields

    @classmethod
    def of(cls, ruling: Ruling) -> "Case":
        whose = {"org": ruling.org, "user": ruling.user}
        fields = fields_of(ruling.context | whose)
        return cls(ruling, {path: it for path, it in fields.items() if whose.get(path[0], 1)})


@dataclass(frozen=True, slots=True)
class Mined:
    bounds: Bounds
    tried: int


def meeting(conditions: list[Condition], cases: Iterable[Case]) -> list[Case]:
    return [case for case in cases if all(c.holds(case.fields) for c in conditions)]


def mine(
    good: list[Case],
    bad: list[Case],
    peers: list[list[Case]],
    bound: Callable[[list[Fields]], Bounds],
) -> Mined | None:
    """The cut that keeps most of `good`, drawn tight around what it keeps.

    `peers` are the approvals of groups that share the rule and have objected to something.
    """
    quantities, choices = _columns(good)
    splits: list[list[Condition]] = [[]]
    splits += [[Condition(p, "in", (v,))] for p, values in choices.items() for v in values]
    splits += [[Condition(p, "in", (), frozenset(steps_to(p)))] for p in _optional(good, bad)]
    cuts = [cut for split in splits for cut in _cuts(split, quantities, good, bad, peers)]
    best = max(cuts, key=lambda cut: len(meeting(cut, good)), default=None)
    if best is None or not (kept := meeting(best, good)):
        return None
    bounds = bound([case.fields for case in kept])
    bounds.conditions += [it for it in best if _adds_to(it, bounds)]
    return Mined(bounds, tried=len(splits) * max(1, 2 * len(quantities)))


def _adds_to(cut: Condition, bounds: Bounds) -> bool:
    """A field that is left open is still cut, where that is what keeps an objection out."""
    return any(step in bounds.unbounded for step in steps_to(cut.path))


def _optional(good: list[Case], bad: list[Case]) -> list[Path]:
    """The fields that some objection had and some approval lacked."""
    had = {path for case in bad for path in case.fields if path[0] in _CUT_ON and len(path) > 1}
    return sorted(path for path in had if any(path not in case.fields for case in good))


def _columns(cases: list[Case]) -> tuple[list[Path], dict[Path, list[Value]]]:
    """The quantities, and the fields that are a choice among a few values."""
    columns: defaultdict[Path, list[Value]] = defaultdict(list)
    for case in cases:
        for path, value in case.fields.items():
            columns[path].append(value)
    quantities, choices = [], {}
    # Facts come first, and so win ties: the agent cannot choose them.
    for path in sorted(columns, key=lambda path: (path[0] != "facts", path)):
        values = columns[path]
        if path[0] not in _CUT_ON or len(set(map(type, values))) > 1:
            continue
        if is_quantity(values[0]) and not is_serial(path):
            quantities.append(path)
        elif isinstance(values[0], Scalar) and len(set(values)) <= min(
            _FEW_VALUES, max(2, len(cases) // 3)
        ):
            choices[path] = sorted(filter(has_literal, set(values)), key=str)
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
                yield [*split, limit(path, "<=" if sign > 0 else ">=", sign * min(map(max, below)))]


def _signed(cases: list[Case], path: Path, sign: int) -> list[Quantity]:
    values = (case.fields.get(path) for case in cases)
    return [sign * v for v in values if isinstance(v, Quantity) and not isinstance(v, bool)]
