"""What a Cedar rule says of every call at once: when it matches, and when it fails."""

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from remit.apps.prove.extensions import CONSTRUCTORS, METHODS, constructed
from remit.apps.prove.terms import (
    FALSE,
    TRUE,
    NotProved,
    Term,
    all_of,
    any_of,
    choice,
    literal,
    negated,
    same,
    within,
)
from remit.apps.prove.values import (
    Member,
    Record,
    Scalar,
    Set,
    Sets,
    Value,
    as_scalar,
    listed,
    text,
)
from remit.schemas.hashing import Json

LEAST_LONG, MOST_LONG = -(2**63), 2**63 - 1
_KINDS = {bool: "Boolean", int: "Long", str: "String"}


class Outcome(NamedTuple):
    """`matches` means nothing where the rule `fails`."""

    matches: Term
    fails: Term


class Evaluator:
    """For one rule. `supposed` is a member to take as present, whether or not it is."""

    def __init__(
        self,
        sets: Sets,
        variables: Mapping[str, Value],
        groups: Collection[str],
        supposed: Member | None = None,
    ) -> None:
        self._sets, self._variables, self._supposed = sets, variables, supposed
        self._groups = listed(*(text(group, "Action::") for group in groups))
        self._failures: list[Term] = []

    def outcome(self, rule: Json) -> Outcome:
        matches = TRUE
        for test in _tests_of(rule):
            matches = all_of(matches, self._truth(test, matches))
        return Outcome(matches, any_of(*self._failures))

    def _truth(self, node: Json, reached: Term) -> Term:
        """Cedar stops as soon as it knows, so a failure counts only where it is `reached`."""
        return FALSE if reached == FALSE else as_scalar(self._value(node, reached), "Boolean").term

    def _value(self, node: Json, reached: Term) -> Value:
        ((operator, it),) = node.items()
        match operator:
            case "Value" if type(it) in _KINDS:
                return Scalar(_KINDS[type(it)], literal(it))
            case "Value" if "__entity" in it:
                return text(it["__entity"]["id"], it["__entity"]["type"] + "::")
            case "Var":
                return self._variables[it]
            case "Set":
                return listed(*(as_scalar(self._value(item, reached)) for item in it))
            case "Record":
                members = {name: Member(self._value(each, reached)) for name, each in it.items()}
                return Record(members.keys(), members.__getitem__)
            case ".":
                if (member := self._member(it, reached)) is None:
                    raise NotProved(f"it reads {it['attr']}, which is not declared")
                self._fail(reached, negated(member.present))
                return member.value
            case "if-then-else":
                return self._choice(it, reached)
            case "+" | "-" | "*":
                a, b = (self._operand(it[side], reached, "Long") for side in ("left", "right"))
                return self._in_range("Long", f"({operator} {a} {b})", reached)
            case "neg":
                negative = f"(- {self._operand(it['arg'], reached, 'Long')})"
                return self._in_range("Long", negative, reached)
            case _ if operator in CONSTRUCTORS and isinstance(it[0].get("Value"), str):
                return constructed(operator, it[0]["Value"])
            case _ if operator in METHODS:
                kinds, kind, form = METHODS[operator]
                terms = (self._operand(a, reached, k) for a, k in zip(it, kinds, strict=True))
                return self._in_range(kind, form.format(*terms), reached)
        return Scalar("Boolean", self._test(operator, it, reached))

    def _test(self, operator: str, it: Json, reached: Term) -> Term:
        match operator:
            case "!":
                return negated(self._truth(it["arg"], reached))
            case "&&":
                left = self._truth(it["left"], reached)
                return all_of(left, self._truth(it["right"], all_of(reached, left)))
            case "||":
                left = self._truth(it["left"], reached)
                return any_of(left, self._truth(it["right"], all_of(reached, negated(left))))
            case "has":
                return member.present if (member := self._member(it, reached)) else FALSE
            case "like":
                return _like(self._operand(it["left"], reached, "String"), it["pattern"])
            case "is":
                if as_scalar(self._value(it["left"], reached)).kind != it["entity_type"] + "::":
                    return FALSE
                return self._test("in", it | {"right": it["in"]}, reached) if "in" in it else TRUE
            case "isEmpty":
                return negated(self._sets.some(_as_set(self._value(it["arg"], reached))))
            case "<" | "<=" | ">" | ">=":
                a, b = (self._operand(it[side], reached) for side in ("left", "right"))
                return f"({operator} {a} {b})"
            case "==" | "!=" | "in" | "contains" | "containsAll" | "containsAny":
                sides = (self._value(it[side], reached) for side in ("left", "right"))
                return self._relation(operator, *sides)
        raise NotProved(f"the encoding does not cover {operator}")

    def _relation(self, operator: str, left: Value, right: Value) -> Term:
        sets = self._sets
        match operator:
            case "==":
                return sets.equal(left, right)
            case "!=":
                return negated(sets.equal(left, right))
            case "in":  # only an action has parents
                among = right if isinstance(right, Set) else listed(as_scalar(right))
                if left is self._variables["action"]:
                    return any_of(among.has(as_scalar(left)), sets.some(self._groups, among.has))
                if as_scalar(left).kind == "Action::":
                    raise NotProved("the encoding covers `in` only for the call's own action")
                return among.has(as_scalar(left))
            case "contains":
                return _as_set(left).has(as_scalar(right))
        whole, part = _as_set(left), _as_set(right)
        if "other" in (whole.kind, part.kind):
            raise NotProved("the encoding does not look into sets of records")
        if operator == "containsAll":
            return sets.is_subset(part, whole)
        return sets.some(whole, part.has) if whole.items else sets.some(part, whole.has)

    def _member(self, access: Json, reached: Term) -> Member | None:
        record, name = self._value(access["left"], reached), access["attr"]
        if not (isinstance(record, Record) and isinstance(name, str)):
            raise NotProved("the encoding covers the attributes of records alone")
        if name not in record.names:
            return None
        return Member(record[name].value) if record[name] is self._supposed else record[name]

    def _choice(self, it: Json, reached: Term) -> Value:
        if (test := self._truth(it["if"], reached)) in (TRUE, FALSE):
            return self._value(it["then" if test == TRUE else "else"], reached)
        a = as_scalar(self._value(it["then"], all_of(reached, test)))
        b = as_scalar(self._value(it["else"], all_of(reached, negated(test))), a.kind)
        return Scalar(a.kind, choice(test, a.term, b.term), choice(test, a.odd, b.odd))

    def _operand(self, node: Json, reached: Term, *kinds: str) -> Term:
        value = as_scalar(self._value(node, reached), *kinds or ("Long", "datetime", "duration"))
        self._fail(reached, value.odd)
        return value.term

    def _in_range(self, kind: str, term: Term, reached: Term) -> Scalar:
        if kind != "Boolean":
            self._fail(reached, negated(within(LEAST_LONG, term, MOST_LONG)))
        return Scalar(kind, term)

    def _fail(self, reached: Term, when: Term) -> None:
        self._failures.append(all_of(reached, when))


def _tests_of(rule: Json) -> Iterator[Json]:
    """Its scope, and then its conditions, each as an expression."""
    for variable in ("principal", "action", "resource"):
        scope, left = rule[variable], {"Var": variable}
        if scope["op"] == "is":
            yield {"is": {"left": left, "entity_type": scope["entity_type"]}}
            scope = scope["in"] | {"op": "in"} if "in" in scope else {"op": "All"}
        if scope["op"] != "All":
            named = [{"Value": {"__entity": it}} for it in scope.get("entities", ())]
            right = (
                {"Value": {"__entity": scope["entity"]}} if "entity" in scope else {"Set": named}
            )
            yield {scope["op"]: {"left": left, "right": right}}
    for each in rule["conditions"]:
        yield each["body"] if each["kind"] == "when" else {"!": {"arg": each["body"]}}


def _as_set(value: Value) -> Set:
    if not isinstance(value, Set):
        raise NotProved("the encoding needs a set there")
    return value


def _like(term: Term, pattern: list[Json]) -> Term:
    pieces = [""]
    for each in pattern:
        pieces[-1:] = [pieces[-1], ""] if each == "Wildcard" else [pieces[-1] + each["Literal"]]
    if len(pieces) == 1:
        return same(term, literal(pieces[0]))
    expression = " re.all ".join(f"(str.to_re {literal(piece)})" for piece in pieces)
    return f"(str.in_re {term} (re.++ {expression}))"
