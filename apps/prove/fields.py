"""Arguments, facts and notes as unknowns that fit their schema, and back again as JSON."""

import json
from contextlib import suppress
from datetime import timedelta
from decimal import Context, Decimal
from fractions import Fraction

from remit.apps.prove.examples import example_of, filled
from remit.apps.prove.extensions import DAY_MS, EPOCH, constructed
from remit.apps.prove.solver import Problem
from remit.apps.prove.terms import FALSE, TRUE, Term, all_of, any_of, literal, negated, same, within
from remit.apps.prove.values import OTHER, SORTS, Member, Record, Scalar, Set, Sets, Value
from remit.policy.contracts.json_schema import Branch, Reading
from remit.policy.contracts.normal_form import digits, number_in
from remit.schemas.hashing import MAX_INTEGER, Json

YEAR_1_MS, YEAR_9999_MS = -62_135_596_800_000, 253_402_300_799_999

_BOUNDS = {"minimum": ">=", "exclusiveMinimum": ">", "maximum": "<=", "exclusiveMaximum": "<"}
_ANYTHING = Reading({})
_DIGITS = Context(prec=40)


class Fields:
    def __init__(self, problem: Problem, sets: Sets) -> None:
        self._problem, self._sets = problem, sets

    def whole(self, kind: Json, reading: Reading, *, begins_empty: bool) -> Record:
        """An older draft of JSON Schema may ignore a bound, so under one no bound is relied on."""
        draft = str(reading.schema.get("$schema"))
        is_lax = "draft-04" in draft or (
            "draft-0" in draft and '"$ref"' in json.dumps(reading.schema)
        )
        return self.record(kind, _ANYTHING if is_lax else reading, begins_empty=begins_empty)

    def record(self, kind: Json, reading: Reading, *, begins_empty: bool = False) -> Record:
        """`kind` is its Cedar type. In one that `begins_empty`, only defaults are sure to be."""

        def member(name: str) -> Member:
            own = kind["attributes"][name]
            value = self._value(own, _as_checked(reading, name))
            if own.get("required", True) and not (begins_empty and name not in reading.defaults):
                return Member(value)
            return Member(value, self._problem.unknown("Bool"))

        return Record(kind["attributes"].keys(), member)

    def _value(self, kind: Json, reading: Reading) -> Value:
        if kind["type"] == "Record":
            return self.record(kind, reading)
        if kind["type"] == "Set":
            if kind["element"]["type"] in ("Record", "Set"):
                members = self._sets.unknown(OTHER)
            else:
                items = _ANYTHING if any(reading.default) else reading.items
                members = self._sets.unknown(_name(kind["element"]), lambda it: _fits(it, items))
            if any(branch.get("minItems") for branch in reading.branches):
                self._problem.wish(self._sets.some(members), rank=0)
            return members
        value = self.scalar(_name(kind))
        self._problem.know(_fits(value, reading))
        self._wish_for(value, reading)
        return value

    def scalar(self, kind: str) -> Scalar:
        term, odd = self._problem.unknown(SORTS.get(kind, "Int")), FALSE
        if kind == "Long":
            odd = negated(within(-MAX_INTEGER, term, MAX_INTEGER))
        elif kind in ("decimal", "datetime"):
            odd = self._problem.unknown("Bool")
        if kind == "datetime":
            self._problem.know(within(YEAR_1_MS, term, YEAR_9999_MS))
        self._problem.wish(negated(odd), rank=0)
        return Scalar(kind, term, odd)

    def _wish_for(self, it: Scalar, reading: Reading) -> None:
        problem = self._problem
        if it.kind == "decimal":
            for scale in (10**8, 10**4, 100, 1):
                problem.wish(same(f"(* {scale} {it.term})", problem.unknown("Int")))
            problem.wish(*(_bounded(it, branch) for branch in reading.branches), rank=0)
        if it.kind in ("Long", "decimal"):
            problem.wish(f"(>= {it.term} 0)", f"(<= {it.term} 1000000000)")
        if it.kind == "datetime":
            problem.wish(same(f"(mod {it.term} {DAY_MS})", "0"))
        if reading.schema:
            example = example_of(reading)
            if it.kind == "String":
                problem.wish(_is_one_of(it, [example, "another"]), rank=2)
            problem.wish(_is_one_of(it, [example]), rank=3)

    def as_json(self, value: Value, reading: Reading) -> Json:
        """In the case that the solver last found."""
        if isinstance(value, Record):
            return self._object(value, reading)
        if isinstance(value, Set):
            members = (self.as_json(it, reading.items) for it in self._sets.members(value))
            return list({json.dumps(it): it for it in members}.values())
        found, is_odd = self._problem.value(value.term), self._problem.value(value.odd)
        if not isinstance(found, Fraction):
            return found
        if value.kind == "Long":
            return float(found) * 1e21 if is_odd else int(found)
        if value.kind == "decimal":
            number = digits(_DIGITS.divide(Decimal(found.numerator), Decimal(found.denominator)))
            return ("NaN" if is_odd else number) if "decimal" in reading.kinds else float(number)
        if value.kind == "datetime":
            moment = (EPOCH + timedelta(milliseconds=int(found))).isoformat()
            is_date = reading.formats == {"date"} and not found % DAY_MS and not is_odd
            return moment[:10] if is_date else moment.replace("+00:00", "" if is_odd else "Z")
        return example_of(reading)

    def _object(self, record: Record, reading: Reading) -> Json:
        if "json" in record.names and "json" not in reading.members:  # Cedar has no type for it
            with suppress(KeyError, ValueError):
                return json.loads(self.as_json(record.read["json"].value, _ANYTHING))
            return example_of(reading)
        given = {}
        for name, member in record.read.items():
            if self._problem.value(member.present):
                given[name] = self.as_json(member.value, reading.members[name])
            elif reading.requires(name) or reading.defaults.get(name) is not None:
                given[name] = None
        return filled(given, reading)


def _name(kind: Json) -> str:
    return str(kind.get("name", kind["type"]))


def _as_checked(record: Reading, name: str) -> Reading:
    """A branch of a union that does not declare the field lets it be anything."""
    objects = [branch for branch in record.branches if "object" in branch["type"]]
    is_checked = objects and all(name in branch.get("properties", ()) for branch in objects)
    return record.members[name] if is_checked else _ANYTHING


def _fits(it: Scalar, reading: Reading) -> Term:
    """Only lists of values and numbers' bounds are encoded. A default need not fit."""
    if it.kind == "datetime":
        return TRUE
    if reading.choices:
        return _is_one_of(it, [*reading.choices, *reading.default])
    if it.kind not in ("Long", "decimal"):
        return TRUE
    branches = (branch for branch in reading.branches if branch["type"] != {"null"})
    bounds = (TRUE if "string" in each["type"] else _bounded(it, each) for each in branches)
    return any_of(*bounds, _is_one_of(it, list(reading.default)))


def _bounded(it: Scalar, branch: Branch) -> Term:
    bounds = ((sign, number_in(branch.get(word))) for word, sign in _BOUNDS.items())
    return all_of(*(f"({s} {it.term} {literal(Fraction(n))})" for s, n in bounds if n is not None))


def _is_one_of(it: Scalar, values: list[Json]) -> Term:
    def is_it(value: Json) -> Term:
        if it.kind in ("Long", "decimal"):
            if (number := number_in(value)) is None:
                return it.odd if value is not None else FALSE
            return same(it.term, literal(Fraction(number)))
        if it.kind == "datetime":
            return same(it.term, constructed("datetime", "2030-01-01").term)
        is_alike = type(value) is (str if it.kind == "String" else bool)
        return same(it.term, literal(value)) if is_alike else FALSE

    return any_of(*map(is_it, values))
