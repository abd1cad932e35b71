"""The most that unattended calls of one tool add up to, in a task and in a day.

The agent chooses its arguments, splits a payment as it likes, and opens any number of sessions. So
a limit by vendor bounds nothing, unless policy names the vendors.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import ceil, prod
from typing import Literal, NamedTuple

from remit.apps.prove.extensions import DAY_MS
from remit.apps.prove.prover import Case
from remit.apps.prove.replay import Example
from remit.apps.prove.terms import (
    FALSE,
    TRUE,
    NotProved,
    Term,
    all_of,
    literal,
    negated,
    numbers_in,
    same,
)
from remit.apps.prove.values import Scalar
from remit.schemas.budgets import Budget
from remit.schemas.control import Limit
from remit.schemas.past import PastSpec

HUGE = 10**15  # an amount that can reach this is called unbounded

_MANY = 10**9
_MAX_VALUES = 300
_LONGEST_DAY_MS = DAY_MS + 3_600_000  # when the clocks go back
_PERIODS_MS = {"minute": 60_000, "hour": 3_600_000}


@dataclass(frozen=True)
class Bound:
    """`most` is in the amount's smallest unit. `example` is a call that can be made over again."""

    finding: Literal["at most", "unbounded", "not proved"]
    most: int | None = None
    why: str = ""
    example: Example | None = None


class _Cap(NamedTuple):
    """At most so much in each period, for each value of the fields in `scope`."""

    why: str
    most: int
    scope: tuple[str, ...]
    periods_in_a_day: int
    is_for_ever: bool


class Totals:
    """Of the field `path`, or with none, of the number of calls for which `goes` holds."""

    def __init__(self, case: Case, goes: Term, path: str) -> None:
        self._case, self._call, self._path = case, case.call, path
        self._size = self._call.count_of(path) if path else "1"
        self._goes = all_of(goes, self._call.field(path).present) if path else goes
        self._each = self._largest(self._size) if path else 1
        sign, most = (">=", HUGE) if self._each is None else ("=", self._each)
        self._is_largest = f"({sign} {self._size} {most})" if path else TRUE
        self._reads_spent = "spent" in self._call.context.read
        self._spec, self._zone = self._call.tool.spec, str(case.control.manifest.zone)
        caps = [*self._limits(), *(it for past in self._spec.past for it in self._of_past(past))]
        self._caps = [(cap, self._values_in(cap.scope)) for cap in caps]

    def in_a_call(self) -> Bound:
        try:
            example = self._case.find(all_of(self._goes, self._is_largest))
        except NotProved as why:
            if self._each is None:
                return Bound("not proved", why=str(why))
            example = None
        return Bound("unbounded" if self._each is None else "at most", self._each, example=example)

    def in_a_day(self) -> Bound:
        """A calendar day in the app's zone. Each session begins with nothing spent."""
        bounds = [(it.most * n * it.periods_in_a_day, it.why) for it, n in self._caps if n]
        return self._least(bounds, self._having_spent(0))

    def in_a_task(self, budget: Budget) -> Bound:
        """A task may go on for days, so a daily limit does not bound it."""
        bounds = [(it.most * n, it.why) for it, n in self._caps if n and it.is_for_ever]
        if budget.steps is not None and self._each is not None:
            bounds.append((budget.steps * self._each, "the budget of steps"))
        if is_cost := self._path == self._spec.cost:
            bounds += [(budget.money, "the budget of money")] if budget.money is not None else []
            if self._reads_spent:
                total = f"(+ {self._call.context.scalar('spent').term} {self._size})"
                if (most := self._largest(total)) is not None:
                    bounds.append((most, "a rule about context.spent"))
        if not bounds and self._each != 0:
            is_timed = budget.seconds is not None and any(n for _, n in self._caps)
            if is_timed or (budget.money is not None and self._spec.cost and not is_cost):
                return Bound("not proved", why="its budget may bound it, in other units")
        return self._least(bounds, self._having_spent(_MANY if self._spec.cost else 0))

    def _having_spent(self, amount: int) -> Term:
        context = self._call.context
        return same(context.scalar("spent").term, str(amount)) if self._reads_spent else TRUE

    def _least(self, bounds: list[tuple[int, str]], later: Term) -> Bound:
        """With no bound, it is unbounded only if a call still goes after a great many."""
        if self._each == 0:
            return Bound("at most", 0)
        if bounds:
            return Bound("at most", *min(bounds))
        first = next((it for it, n in self._caps if not n), None)
        why = f"{first.why} is for each {' and '.join(first.scope)}" if first else ""
        again, find = (later, *self._after_many()), self._case.find
        try:
            example = find(all_of(self._goes, self._is_largest, *again))
            if example := example or find(all_of(self._goes, f"(> {self._size} 0)", *again)):
                return Bound("unbounded", why=why, example=example)
        except NotProved as doubt:
            return Bound("not proved", why=str(doubt))
        return Bound("not proved", why="a rule slows it, by an amount that was not worked out")

    def _after_many(self) -> Iterator[Term]:
        context = self._call.context
        for past in filter(self._call.enters, self._spec.past):
            it = context.record("past").record(past.name)
            if self._values_in(past.matching) is None:
                yield same(it.scalar("count").term, "0")
            else:
                figures = (name for name in ("count", "sum") if name in it.names)
                yield from (f"(>= {it.scalar(name).term} {_MANY})" for name in figures)
                yield same(it.scalar("last").term, context.scalar("now").term)

    def _limits(self) -> Iterator[_Cap]:
        for limit in self._spec.limits:
            if limit.sum == self._path:
                if limit.currency != self._call.tool.declared_currency(self._path):
                    raise NotProved(f"the currency of {self._path} varies")
                most = limit.maximum
            elif not limit.sum and self._each is not None:
                most = limit.maximum * self._each
            else:
                continue
            is_for_ever = limit.per == "ever" and not limit.window_ms
            yield _Cap(
                f"the limit {limit.name}", most, limit.scope, self._in_a_day(limit), is_for_ever
            )

    def _in_a_day(self, limit: Limit) -> int:
        """How many of its periods one of the app's days can touch."""
        is_aligned = limit.time_zone == self._zone
        if length_ms := limit.window_ms or _PERIODS_MS.get(limit.per):
            return self._windows(length_ms) + (not is_aligned and not limit.window_ms)
        return 1 if is_aligned or limit.per == "ever" else 3 if limit.per == "day" else 2

    def _windows(self, length_ms: int) -> int:
        return ceil((DAY_MS if self._zone == "UTC" else _LONGEST_DAY_MS) / length_ms)

    def _of_past(self, past: PastSpec) -> Iterator[_Cap]:
        """The last call in a window is judged on all the others."""
        if not self._call.enters(past) or past.by != past.matching:
            return
        figures = self._call.context.record("past").record(past.name)
        calls = self._largest(f"(+ {figures.scalar('count').term} 1)")
        found = [calls * self._each] if calls is not None and self._each is not None else []
        if past.sum == self._path:
            count = self._call.rounded_up(figures.scalar("sum_with_this").term, self._path)
            found += [most] if (most := self._largest(count)) is not None else []
        windows = self._windows(past.within_ms) if past.within_ms else 1
        if found:
            why = f"a rule about the past {past.name}"
            yield _Cap(why, min(found), past.by, windows, not past.within_ms)

    def _largest(self, term: Term) -> int | None:
        scales = {1, 10 ** self._call.places_of(self._path) if self._path else 1}
        numbers = {int(it * scale) for it in numbers_in(self._goes) for scale in scales}
        guesses = (number + more for number in numbers for more in (0, 1, -1, 2))
        return self._call.problem.largest(self._goes, term, HUGE, guesses)

    def _values_in(self, scope: tuple[str, ...]) -> int | None:
        """How many values the fields can have together, or None for no end of them."""
        counts = [self._values_of(path) for path in scope]
        return None if None in counts else prod(it or 1 for it in counts)

    def _values_of(self, path: str) -> int | None:
        problem, (value, present) = self._call.problem, self._call.field(path)
        if not isinstance(value, Scalar) or value.kind not in ("String", "Long", "Boolean"):
            return None
        others, found = all_of(self._goes, present), 0
        if value.kind == "String":
            is_new = all_of(*(negated(same(value.term, it)) for it in problem.strings(others)))
        else:
            is_new = f"(> (abs {value.term}) {_MANY})" if value.kind == "Long" else FALSE
        if problem.is_possible(all_of(others, is_new)):
            return None
        while problem.is_possible(others):
            if (found := found + 1) > _MAX_VALUES:
                raise NotProved(f"{path} has too many values to count")
            seen = problem.value(value.term)
            others = all_of(others, negated(same(value.term, literal(seen))))
        return found + problem.is_possible(all_of(self._goes, negated(present)))
