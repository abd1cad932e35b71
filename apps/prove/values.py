"""Cedar's values, with formulas where the data would be."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple, TypeAlias

from remit.apps.prove.solver import Problem
from remit.apps.prove.terms import (
    FALSE,
    TRUE,
    NotProved,
    Term,
    all_of,
    any_of,
    implies,
    literal,
    negated,
    same,
)

SORTS = {"Boolean": "Bool", "String": "String", "decimal": "Real"}  # any other kind is an Int
OTHER = "other"  # the kind of a set's members, if they are records or sets
_ANY = "_"  # in place of a member, to tell one test of members from another
_MAY_BE_ODD = ("Long", "decimal", "datetime")


class Scalar(NamedTuple):
    """`kind` is a Cedar type, or an entity's type and `::`.

    One that is `odd` is shown to Cedar as a record, as 1e30 or a time with no zone is. It equals
    no ordinary value, and arithmetic or a comparison fails on it.
    """

    kind: str
    term: Term
    odd: Term = FALSE


class Set(NamedTuple):
    """`items` are its members, if a rule spells them out."""

    kind: str
    has: Callable[[Scalar], Term]
    items: tuple[Scalar, ...] | None = None


class Member(NamedTuple):
    value: "Value"
    present: Term = TRUE


@dataclass
class Record:
    """A member is made when it is first read, so the solver sees only what matters."""

    names: Collection[str]
    make: Callable[[str], Member]
    read: dict[str, Member] = field(default_factory=dict)

    def __getitem__(self, name: str) -> Member:
        if name not in self.read:
            self.read[name] = self.make(name)
        return self.read[name]

    def scalar(self, name: str) -> Scalar:
        return as_scalar(self[name].value)

    def record(self, name: str) -> "Record":
        value = self[name].value
        assert isinstance(value, Record)
        return value


Value: TypeAlias = Scalar | Set | Record


def text(value: str, kind: str = "String") -> Scalar:
    return Scalar(kind, literal(value))


def as_scalar(value: Value, *kinds: str) -> Scalar:
    if not isinstance(value, Scalar) or (kinds and value.kind not in kinds):
        raise NotProved(f"the encoding needs a {kinds[0] if kinds else 'plain value'} there")
    return value


def are_equal(a: Scalar, b: Scalar) -> Term:
    return all_of(same(a.odd, b.odd), same(a.term, b.term)) if a.kind == b.kind else FALSE


def listed(*items: Scalar) -> Set:
    kind = items[0].kind if items else ""
    return Set(kind, lambda it: any_of(*(are_equal(it, item) for item in items)), items)


class Sets:
    """Sets of any size, with no quantifier.

    Each "some member is such" gets an unknown to stand for that member. No formula can tell a set
    from its part among those and the values that rules look for, so only they need be considered.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._candidates: dict[str, dict[Scalar, None]] = defaultdict(dict)
        self._claims: dict[str, dict[Term, tuple[Term, Callable[[Scalar], Term]]]]
        self._claims = defaultdict(dict)
        self._unknown: dict[str, list[Term]] = defaultdict(list)

    def unknown(self, kind: str, fits: Callable[[Scalar], Term] = lambda _: TRUE) -> Set:
        name = self._problem.unknown("Bool", SORTS.get(kind, "Int"), "Bool")

        def has(it: Scalar) -> Term:
            if it.kind != kind:
                raise NotProved("a rule looks in a set for a value of another type")
            self.consider(it)
            return all_of(f"({name} {it.term} {it.odd})", fits(it))

        self._unknown[kind].append(name)
        self._wish_out(kind)
        return Set(kind, has)

    def consider(self, it: Scalar) -> None:
        if it.term != _ANY and it not in self._candidates[it.kind]:
            self._candidates[it.kind][it] = None
            self._wish_out(it.kind)
            for claim, is_such in list(self._claims[it.kind].values()):
                self._problem.know(implies(is_such(it), claim))

    def _wish_out(self, kind: str) -> None:
        """So that an example's sets hold only what they must."""
        pairs = product(self._unknown[kind], self._candidates[kind])
        self._problem.wish(*(f"(not ({name} {it.term} {it.odd}))" for name, it in pairs), rank=4)

    def some(self, among: Set, test: Callable[[Scalar], Term] = lambda _: TRUE) -> Term:
        """Whether some member passes the test."""
        if among.items is not None:
            return any_of(*map(test, among.items))

        def is_such(it: Scalar) -> Term:
            return all_of(among.has(it), test(it))

        problem, kind = self._problem, among.kind
        if (key := is_such(Scalar(kind, _ANY, _ANY))) not in self._claims[kind]:
            odd = problem.unknown("Bool") if kind in _MAY_BE_ODD else FALSE
            self.consider(member := Scalar(kind, problem.unknown(SORTS.get(kind, "Int")), odd))
            self._claims[kind][key] = (claim := problem.unknown("Bool")), is_such
            problem.know(implies(claim, is_such(member)))
            problem.wish(negated(odd), rank=0)
            for candidate in list(self._candidates[kind]):
                problem.know(implies(is_such(candidate), claim))
        return self._claims[kind][key][0]

    def is_subset(self, part: Set, whole: Set) -> Term:
        return negated(self.some(part, lambda it: negated(whole.has(it))))

    def members(self, of: Set) -> list[Scalar]:
        """In the case that the solver last found."""
        return [it for it in self._candidates[of.kind] if self._problem.value(of.has(it))]

    def equal(self, a: Value, b: Value) -> Term:
        if isinstance(a, Scalar) and isinstance(b, Scalar):
            return are_equal(a, b)
        if isinstance(a, Set) and isinstance(b, Set) and OTHER not in (a.kind, b.kind):
            return all_of(self.is_subset(a, b), self.is_subset(b, a))
        if isinstance(a, Record) and isinstance(b, Record) and set(a.names) == set(b.names):
            return all_of(*(self._equal_members(a[name], b[name]) for name in a.names))
        raise NotProved("the encoding cannot compare those two values")

    def _equal_members(self, a: Member, b: Member) -> Term:
        return all_of(same(a.present, b.present), implies(a.present, self.equal(a.value, b.value)))
