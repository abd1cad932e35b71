"""Suggest a `forbid` for calls that humans never let through as they were proposed.

The agent is then told at once what they would have told it, and nobody is asked.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from remit.insight.runs import EVIDENCE_NOT_CAUSE, digest
from remit.insight.suggest.bounds import is_quantity, is_serial, is_unit, named
from remit.insight.suggest.conditions import (
    Condition,
    Date,
    Fields,
    Path,
    Quantity,
    fields_of,
    forbid,
    has_literal,
)
from remit.insight.suggest.rulings import Ruling

ALGORITHM = "restrict/1"
_PARTS = ("args", "facts")

Unit = tuple[Condition, ...]  # that a call's currency, or the like, is this one


@dataclass(frozen=True, slots=True)
class Restriction:
    id: str
    tool: str
    agent: str
    org: str | None
    """Set if every call that it would have denied was of one organisation."""
    reason: str
    """What the agent will be told."""
    cedar: str
    rejected: int
    edited: int
    accepted: int
    """The calls that went ahead, as proposed or as edited. It would have denied none of them."""
    runs: tuple[str, ...]
    algorithm: str = ALGORITHM
    caveat: str = EVIDENCE_NOT_CAUSE


class _Objection(NamedTuple):
    ruling: Ruling
    proposed: Fields
    edited: Fields  # empty if it was rejected


def restrictions(rulings: Iterable[Ruling], *, least: int = 10) -> list[Restriction]:
    """A rule takes objections in `least` runs, and as many calls that went ahead to tell apart."""
    if least < 1:
        raise ValueError(f"least is {least}; a rule needs at least 1")
    objections: defaultdict[tuple[str, str, Unit], list[_Objection]] = defaultdict(list)
    accepted: defaultdict[tuple[str, Unit], list[Fields]] = defaultdict(list)
    for it in sorted(rulings, key=lambda it: (it.time_ms, it.run)):
        if not it.context or it.verdict == "pending":
            continue
        proposed = _fields(it.context)
        edited = _fields(it.context | {"args": it.edited_to}) if it.verdict == "edited" else {}
        if it.verdict in ("rejected", "edited"):
            objections[it.tool, it.agent, _unit(proposed)].append(_Objection(it, proposed, edited))
        if it.verdict != "rejected":
            accepted[it.tool, _unit(edited or proposed)].append(edited or proposed)
    return [
        rule
        for (tool, _, unit), against in objections.items()
        if len(accepted[tool, unit]) >= least
        for rule in _rules(against, accepted[tool, unit], unit, least)
    ]


def _unit(fields: Fields) -> Unit:
    """Too much in one currency may be little in another."""
    units = (path for path in sorted(fields) if is_unit(path) and isinstance(fields[path], str))
    return tuple(Condition(path, "in", (fields[path],)) for path in units)


def _fields(context: dict[str, object]) -> Fields:
    return fields_of({part: context.get(part) or {} for part in _PARTS})


def _rules(
    against: list[_Objection], accepted: list[Fields], unit: Unit, least: int
) -> Iterator[Restriction]:
    """The condition that explains most objections first, and then the same for those left."""
    while tests := list(_tests(against, accepted, least)):
        met = {test: [it for it in against if test.holds(it.proposed)] for test in tests}
        test = max(tests, key=lambda test: len({it.ruling.run for it in met[test]}))
        if len({it.ruling.run for it in met[test]}) < least:
            return
        yield _restriction(test, unit, met[test], len(accepted))
        against = [it for it in against if not test.holds(it.proposed)]


def _tests(against: list[_Objection], accepted: list[Fields], least: int) -> Iterator[Condition]:
    """Conditions on one field that no accepted call meets."""
    for path in sorted({path for it in against for path in it.proposed}):
        fine = {it[path] for it in accepted if path in it}
        values = [it.proposed[path] for it in against if path in it.proposed]
        if not fine or len({*map(type, fine), *map(type, values)}) > 1:
            continue
        if is_quantity(values[0]) and not is_serial(path):
            yield from _thresholds(path, against, [it for it in fine if isinstance(it, Quantity)])
        elif isinstance(values[0], int | str) and not isinstance(values[0], Date):
            often = (value for value, count in Counter(values).items() if count >= least)
            yield from (Condition(path, "in", (value,)) for value in often if value not in fine)


def _thresholds(path: Path, against: list[_Objection], fine: list[Quantity]) -> Iterator[Condition]:
    """Humans who cut to a figure have named the limit. If not, it denies no more than they did."""
    values = [v for it in against if isinstance(v := it.proposed.get(path), Quantity)]
    for sign, edge in ((1, max(fine)), (-1, min(fine))):
        if not (beyond := [sign * v for v in values if sign * v > sign * edge]):
            continue
        if any(it.edited.get(path) == edge != it.proposed.get(path) for it in against):
            test = Condition(path, ">" if sign > 0 else "<", (edge,))
        else:
            test = Condition(path, ">=" if sign > 0 else "<=", (sign * min(beyond),))
        if has_literal(test.values[0]):
            yield test


def _restriction(test: Condition, unit: Unit, met: list[_Objection], accepted: int) -> Restriction:
    first, orgs = met[0].ruling, {it.ruling.org for it in met}
    org = first.org if len(orgs) == 1 else None
    conditions = [*([Condition(("org",), "in", (org,))] if org else []), *unit, test]
    rule_id = f"refused-{first.tool}-{digest([first.agent, *map(str, conditions)])[:8]}"
    reason, edited = _reason(test, met), sum(bool(it.edited) for it in met)
    return Restriction(
        rule_id,
        first.tool,
        first.agent,
        org,
        reason,
        forbid(rule_id, reason, first.agent, first.tool, conditions),
        len(met) - edited,
        edited,
        accepted,
        tuple(dict.fromkeys(it.ruling.run for it in met)),
    )


def _reason(test: Condition, met: list[_Objection]) -> str:
    """It quotes no supervisor, whose words may be about a customer."""
    field, value = named(test.path).removeprefix("args."), _said(test.values[0])
    which = {">": f"above {value}", "<": f"below {value}", "in": value}
    which |= {">=": f"{value} or more", "<=": f"{value} or less"}
    when = f"When {field} is {which[test.test]}, supervisors"
    instead = {it.edited.get(test.path) for it in met if it.edited}
    if not instead:
        return f"{when} always reject the call."
    to = f" to {_said(*instead)}" if len(instead) == 1 and None not in instead else ""
    how = "always" if all(it.edited for it in met) else "reject the call or"
    return f"{when} {how} change it{to}."


def _said(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | str) else f"{value:.4f}".rstrip("0").rstrip(".")
